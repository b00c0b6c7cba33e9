keel_test(checkpoint keel_checkpoint)
target_include_directories(checkpoint_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)

add_executable(checkpoint_driver driver/main.cpp)
set_target_properties(checkpoint_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                   ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(checkpoint_driver PRIVATE keel_checkpoint)
