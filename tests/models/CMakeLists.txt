keel_test(models keel_models twin_backend)

# Lets the Python tests compare a draft head with PyTorch, since no reply shows its logits.
add_executable(draft_driver driver/main.cpp)
set_target_properties(draft_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(draft_driver PRIVATE keel_models keel_backends)
