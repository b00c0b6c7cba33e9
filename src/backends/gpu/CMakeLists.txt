file(GLOB portable CONFIGURE_DEPENDS portable/*.cu)
file(GLOB nvidia CONFIGURE_DEPENDS nvidia/*.cu)
file(GLOB amd CONFIGURE_DEPENDS amd/*.cu)
set(host backend.cpp ranks/join.cpp ranks/nccl.cpp)
set(vendor vendor_gpu.cu ranks/sharing.cu)

if(KEEL_CUDA)
  keel_library(gpu USES ops SOURCES ${host} ${vendor} cuda_runtime.cu ${portable} ${nvidia})
  set_source_files_properties(cuda_runtime.cu PROPERTIES COMPILE_DEFINITIONS
                                                         KEEL_OLDEST_TARGET=${oldest_cuda_target})
  target_compile_definitions(keel_gpu PRIVATE KEEL_TENSOR_CORE_KERNELS KEEL_HOPPER_KERNELS)
  if(KEEL_AMD_KERNELS)
    target_sources(keel_gpu PRIVATE ${amd})
    set_source_files_properties(backend.cpp PROPERTIES COMPILE_OPTIONS
                                "-DKEEL_AMD_KERNELS;-UKEEL_TENSOR_CORE_KERNELS")
  endif()
  # Ada runs Ampere's code, but for the files that find and use its FP8 units.
  if(80 IN_LIST KEEL_CUDA_TARGETS AND NOT 89 IN_LIST KEEL_CUDA_TARGETS)
    set_source_files_properties(vendor_gpu.cu portable/byte_rows.cu nvidia/linear_bytes_mma.cu
      nvidia/experts_e4m3.cu
           PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_89,code=sm_89)
  endif()
elseif(KEEL_HIP)
  keel_library(gpu USES ops SOURCES ${host} ${vendor} hip_runtime.cu ${portable} ${amd})
  set_source_files_properties(backend.cpp PROPERTIES COMPILE_DEFINITIONS KEEL_AMD_KERNELS)
  set_source_files_properties(${vendor} hip_runtime.cu ${portable} ${amd} PROPERTIES LANGUAGE HIP)
  list(JOIN CMAKE_HIP_ARCHITECTURES ", " targets)
  set_source_files_properties(hip_runtime.cu PROPERTIES COMPILE_DEFINITIONS
                                                        "KEEL_TARGETS=\"${targets}\";KEEL_ROCM=\"${rocm_root}\"")
  # CMake adds the runtime to each link, but hip_runtime.cu leaves nothing for it to define.
  target_link_options(keel_gpu INTERFACE LINKER:--as-needed)
endif()
