keel_library(cpu USES ops)

# Each of these compiles the same routines for its own instruction set.
file(GLOB instruction_sets CONFIGURE_DEPENDS simd/*.cpp)
set_source_files_properties(${instruction_sets} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Vectors wider than the target's cross no interface, so their calling convention does not matter.
set_source_files_properties(simd/portable.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Scheduling before registers are allocated hoists loads until the sums spill.
  set_source_files_properties(simd/neon.cpp PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()
if(NOT KEEL_SANITIZE)
  # These leave their plain loops to the compiler's vectorizer.
  set_source_files_properties(attention.cpp experts.cpp score.cpp trellis_part.cpp
                              PROPERTIES COMPILE_OPTIONS -O3)
endif()
