keel_library(base)
target_link_libraries(keel_base PUBLIC Threads::Threads nlohmann_json::nlohmann_json)
target_include_directories(
  keel_base SYSTEM
  PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>
  PRIVATE ${SPDLOG_INCLUDE_DIR})
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL)
