keel_library(server USES base checkpoint text media engine pipeline PRIVATE Boost::headers)
set_source_files_properties(routes/status.cpp PROPERTIES COMPILE_DEFINITIONS
                                                         KEEL_VERSION="${PROJECT_VERSION}")
