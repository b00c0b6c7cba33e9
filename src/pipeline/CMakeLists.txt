keel_library(pipeline USES base checkpoint text media engine PRIVATE ${LIBz} ${UTF8PROC_LIBRARY})
set_source_files_properties(transcription/alignment.cpp PROPERTIES COMPILE_OPTIONS -O3)
