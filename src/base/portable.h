#pragma once

// Marks the few functions that host code and GPU kernels share.
#if defined(__CUDACC__) || defined(__HIP__)
#define KEEL_HOST_DEVICE __attribute__((host)) __attribute__((device))
#else
#define KEEL_HOST_DEVICE
#endif
