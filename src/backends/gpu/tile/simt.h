#pragma once

// The base of the tile layer. Kernels are written in the dialect that CUDA and HIP share, and
// take whatever differs between vendors from here.
//
// A kernel may start before the one ahead of it has ended. So a thread calls await_inputs() before
// it writes global memory or reads any but weights and the step's description, and some thread of
// every launch calls it, which keeps the whole chain in order.

#include <cstddef>
#include <cstdint>

#include "backends/gpu/gpu.h"
#include "base/rounding.h"
#include "tensor/e4m3.h"

#if defined(__CUDACC__)
#include "backends/gpu/tile/cuda.h"
#elif defined(__HIP__)
#include "backends/gpu/tile/hip.h"
#else
#include "emulator/simt.h"
#endif

namespace keel::gpu {

#if defined(__CUDACC__) || defined(__HIP__)
template <class Parameter>
void launch(Gpu& gpu, void (*kernel)(Parameter), const Grid& grid, const Parameter& parameter) {
  gpu.launch(reinterpret_cast<const void*>(kernel), grid, &parameter);
}

// The block's Grid::shared_bytes.
__device__ inline std::byte* shared_memory() {
  extern __shared__ __attribute__((aligned(16))) std::byte block_memory[];
  return block_memory;
}
#endif

// The parameter of a kernel that needs no more than its op's own.
template <class Op>
struct Call {
  typename Op::Spec spec;
  typename Op::Args args;
};

// The unit of the widest load.
struct alignas(16) Words4 {
  std::uint32_t at[4];
};

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int block_threads() { return static_cast<int>(blockDim.x); }
__device__ inline int lane_index() { return thread_index() % wave_size(); }
__device__ inline int wave_index() { return thread_index() / wave_size(); }

// For kernels with nothing to do ahead of their inputs.
__device__ inline void begin_kernel() {
  let_next_kernel_start();
  await_inputs();
}

// The value of the lane whose index differs from this one's by `mask`.
template <class T>
__device__ T shuffle_xor(T value, int mask) {
  struct Words {
    std::uint32_t at[sizeof(T) / 4];
  };
  auto words = reinterpret_bits<Words>(value);
  for (std::uint32_t& word : words.at) word = shuffle_word_xor(word, mask);
  return reinterpret_bits<T>(words);
}

__device__ inline float sigmoid(float x) {
  return fast_reciprocal(1 + fast_exp2(-1.4426950409F * x));
}

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(BF16 value) { return to_float(value); }
__device__ inline float widen(std::int8_t value) { return value; }
__device__ inline float widen(E4M3 value) { return widen(value.as_half()) * E4M3::kHalfRatio; }

}  // namespace keel::gpu
