keel_test(media keel_media)
if(NOT KEEL_HUB)
  set_source_files_properties(download_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

# Lets the Python tests compare pictures with Pillow's and transformers'.
add_executable(media_driver driver/main.cpp)
set_target_properties(media_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(media_driver PRIVATE keel_media)

# The same for sound, with ffmpeg's and transformers'.
add_executable(audio_driver driver/audio.cpp)
set_target_properties(audio_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(audio_driver PRIVATE keel_media)
