keel_library(tensor USES base)
target_compile_options(keel_tensor PRIVATE -O3 -fno-trapping-math)
