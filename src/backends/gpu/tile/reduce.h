#pragma once

#include "backends/gpu/tile/simt.h"

// Reductions whose order depends only on the number of threads. Every thread gets the result.
namespace keel::gpu {

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// Over each run of `lanes` neighbouring lanes, a power of two.
template <class T, class Op>
__device__ T reduce_lanes(T value, int lanes, Op op) {
  KEEL_UNROLL
  for (int mask = lanes / 2; mask > 0; mask /= 2) value = op(value, shuffle_xor(value, mask));
  return value;
}

// The same over 32 lanes, which is one instruction from Ampere on.
template <class Op>
__device__ int reduce_integers(int value, [[maybe_unused]] Op op) {
#if __CUDA_ARCH__ >= 800
  return std::is_same_v<Op, Sum> ? __reduce_add_sync(~0U, value) : __reduce_max_sync(~0U, value);
#else
  return reduce_lanes(value, 32, op);
#endif
}

template <class T, class Op>
__device__ T reduce_block(T value, Op op) {
  __shared__ T wave_results[32];
  value = reduce_lanes(value, wave_size(), op);
  if (lane_index() == 0) wave_results[wave_index()] = value;
  __syncthreads();
  value = wave_results[0];
  for (int wave = 1; wave < block_threads() / wave_size(); ++wave) {
    value = op(value, wave_results[wave]);
  }
  __syncthreads();
  return value;
}

// Enough threads for each to take about `share` of `count` values.
inline int threads_for(int count, int share) {
  const int threads = round_up(ceil_div(count, share), 64);
  return threads < 1024 ? threads : 1024;
}

}  // namespace keel::gpu
