# Debian packages HIP's headers, runtime and device libraries, but not where clang and CMake look.
find_program(CMAKE_HIP_COMPILER clang++-19 REQUIRED)
file(GLOB bitcode /usr/lib/*/amdgcn/bitcode /usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode)
if(NOT bitcode)
  message(FATAL_ERROR "HIP needs ROCm, or the packages of `scripts/install-packages.sh hip`")
endif()
list(GET bitcode 0 bitcode)
set(CMAKE_HIP_FLAGS_INIT "--rocm-path=/usr --rocm-device-lib-path=${bitcode}")
set(CMAKE_HIP_FLAGS "${CMAKE_HIP_FLAGS_INIT}")

set(CMAKE_HIP_COMPILER_ROCM_ROOT ${PROJECT_BINARY_DIR}/rocm)
file(WRITE ${CMAKE_HIP_COMPILER_ROCM_ROOT}/lib/cmake/hip-lang/hip-lang-config.cmake [[
if(NOT TARGET hip-lang::device)
  add_library(hip-lang::device INTERFACE IMPORTED)
  target_link_libraries(hip-lang::device INTERFACE amdhip64)
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
]])
