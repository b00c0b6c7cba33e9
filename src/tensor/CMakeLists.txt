keel_library(tensor USES base)
set_source_files_properties(weight_format.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
