keel_test(models keel_models twin_backend)

# Lets the Python tests compare with PyTorch what no reply shows, such as a draft head's logits.
add_executable(model_driver driver/main.cpp driver/generate.cpp)
add_executable(prompter_driver driver/prompter.cpp)
add_executable(painter_driver driver/painter.cpp)
foreach(driver model_driver painter_driver prompter_driver)
  set_target_properties(${driver} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${driver} PRIVATE keel_models keel_backends keel_pipeline)
endforeach()
