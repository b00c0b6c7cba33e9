keel_test(jinja keel_text)

# Lets the Python tests compare chat templates with transformers.
add_executable(render_chat driver/render_chat.cpp)
set_target_properties(render_chat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(render_chat PRIVATE keel_text)
