#pragma once

// The CUDA and HIP runtimes differ in their prefix and in little else.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define KEEL_VENDOR(name) hip##name
#else
#include <cuda_runtime.h>
#define KEEL_VENDOR(name) cuda##name
#endif

#include "backends/gpu/gpu.h"

namespace keel::gpu {

using Status = KEEL_VENDOR(Error_t);
using Stream = KEEL_VENDOR(Stream_t);

#if defined(__HIP__)

inline constexpr const char* kVendor = "hip";
inline constexpr auto kMaxSharedBytes = hipDeviceAttributeMaxSharedMemoryPerBlock;
using Properties = hipDeviceProp_t;

inline Status allocate_pinned(void** data, std::size_t bytes) { return hipHostMalloc(data, bytes); }
inline Status free_pinned(void* data) { return hipHostFree(data); }

// A running kernel sees another card's writes only in such memory.
inline Status allocate_uncached(void** data, std::size_t bytes) {
#if defined(hipDeviceMallocUncached)
  return hipExtMallocWithFlags(data, bytes, hipDeviceMallocUncached);
#else
  return hipExtMallocWithFlags(data, bytes, hipDeviceMallocFinegrained);
#endif
}

inline Status prepare_kernel(const void*, const Grid&) { return hipSuccess; }

inline Status launch_kernel(const void* kernel, const Grid& grid, void** arguments, Stream stream,
                            bool /*early*/) {
  return hipLaunchKernel(kernel, dim3(grid.x, grid.y, grid.z), dim3(grid.threads), arguments,
                         grid.shared_bytes, stream);
}

#else

inline constexpr const char* kVendor = "cuda";
inline constexpr auto kMaxSharedBytes = cudaDevAttrMaxSharedMemoryPerBlockOptin;
using Properties = cudaDeviceProp;

inline Status allocate_pinned(void** data, std::size_t bytes) {
  return cudaMallocHost(data, bytes);
}
inline Status free_pinned(void* data) { return cudaFreeHost(data); }
inline Status allocate_uncached(void** data, std::size_t bytes) { return cudaMalloc(data, bytes); }

inline Status prepare_kernel(const void* kernel, const Grid& grid) {
  // Kernels overlap on a multiprocessor only if they divide its L1 and shared memory alike.
  const Status status = cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                             cudaSharedmemCarveoutMaxShared);
  if (status != cudaSuccess) return status;
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              static_cast<int>(grid.shared_bytes));
}

inline Status launch_kernel(const void* kernel, const Grid& grid, void** arguments, Stream stream,
                            bool early) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.x, grid.y, grid.z);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  config.attrs = &overlap;
  config.numAttrs = early ? 1 : 0;
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

#endif

}  // namespace keel::gpu
