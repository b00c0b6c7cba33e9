keel_test(checkpoint keel_checkpoint)
target_include_directories(checkpoint_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
