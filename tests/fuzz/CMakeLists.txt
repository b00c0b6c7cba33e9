# Other builds declare these two only for clang-tidy.
add_library(fuzz_coverage STATIC EXCLUDE_FROM_ALL coverage.cpp)
file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
add_executable(fuzzer EXCLUDE_FROM_ALL ${sources})
keel_join_sources(fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(fuzzer PRIVATE keel_server twin_backend GTest::gtest)
if(NOT KEEL_SANITIZE)
  return()
endif()

# The unit tests and the fuzzer share these libraries, which saves compiling them twice.
target_compile_options(fuzz_coverage PRIVATE -fno-sanitize=all)
target_link_options(fuzz_coverage INTERFACE LINKER:--wrap=__sanitizer_cov_trace_pc)
foreach(library keel_checkpoint keel_text keel_server)
  target_compile_options(${library} PRIVATE -fsanitize-coverage=trace-pc,trace-cmp)
  target_link_libraries(${library} PRIVATE fuzz_coverage)
endforeach()

find_library(FUZZER_LIBRARY libFuzzer.a PATHS /usr/lib/llvm-19/lib)
if(FUZZER_LIBRARY)
  target_link_libraries(fuzzer PRIVATE ${FUZZER_LIBRARY})
endif()
