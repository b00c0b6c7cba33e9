keel_test(text keel_text)

# Lets the Python tests compare the tokenizer and the hub cache with their reference libraries.
add_executable(text_driver driver/main.cpp)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(text_driver PRIVATE keel_text)
