keel_library(ops USES runtime)
if(NOT KEEL_SANITIZE)
  # These twins are also the CPU's kernels, and leave their loops to the compiler's vectorizer.
  set_source_files_properties(activate.cpp modulate.cpp relative_attention.cpp unfold.cpp
                              unfold_plane.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
endif()
