keel_test(base keel_base)
target_include_directories(base_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
