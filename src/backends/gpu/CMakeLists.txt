file(GLOB portable CONFIGURE_DEPENDS portable/*.cu)
file(GLOB nvidia CONFIGURE_DEPENDS nvidia/*.cu)

if(KEEL_CUDA)
  keel_library(gpu USES ops SOURCES backend.cpp vendor_gpu.cu ${portable} ${nvidia})
  target_compile_definitions(keel_gpu PRIVATE KEEL_TENSOR_CORE_KERNELS KEEL_HOPPER_KERNELS)
  # Ada runs Ampere's code, but for the files that find and use its FP8 units.
  if(80 IN_LIST KEEL_CUDA_TARGETS AND NOT 89 IN_LIST KEEL_CUDA_TARGETS)
    set_source_files_properties(vendor_gpu.cu portable/byte_rows.cu nvidia/linear_bytes_mma.cu
      PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_89,code=sm_89)
  endif()
elseif(KEEL_HIP)
  keel_library(gpu USES ops SOURCES backend.cpp vendor_gpu.cu ${portable})
  set_source_files_properties(vendor_gpu.cu ${portable} PROPERTIES LANGUAGE HIP)
endif()
