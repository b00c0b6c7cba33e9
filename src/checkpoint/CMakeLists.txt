keel_library(checkpoint USES tensor)
# These touch every byte of a quantized checkpoint.
set_source_files_properties(gguf/types.cpp quantized/read_layer.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(KEEL_HUB)
  target_link_libraries(keel_checkpoint PRIVATE CURL::libcurl)
  target_compile_definitions(keel_checkpoint PRIVATE KEEL_HUB)
endif()
