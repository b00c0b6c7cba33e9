#pragma once

#include "backends/gpu/tile/simt.h"
#include "tensor/matrix.h"

// Runs of neighbouring values that move in one instruction.
namespace keel::gpu {

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Run {
  T at[kCount];
};

using Quad = Run<float, 4>;

template <int kCount, class T>
__device__ Run<float, kCount> load_run(const T* from) {
  const auto loaded = *reinterpret_cast<const Run<T, kCount>*>(from);
  Run<float, kCount> values;
  KEEL_UNROLL
  for (int i = 0; i < kCount; ++i) values.at[i] = widen(loaded.at[i]);
  return values;
}

template <class T, int kCount>
__device__ void store_run(T* to, const Run<float, kCount>& values) {
  Run<T, kCount> rounded;
  KEEL_UNROLL
  for (int i = 0; i < kCount; ++i) rounded.at[i] = round_to<T>(values.at[i]);
  *reinterpret_cast<Run<T, kCount>*>(to) = rounded;
}

// Whether every row starts with a whole run of this many values.
KEEL_HOST_DEVICE inline bool has_runs_of(int count, const Matrix& matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % (count * size_of(matrix.dtype)) == 0 &&
         matrix.stride % count == 0;
}

inline bool has_quads(const float* values) {
  return reinterpret_cast<std::uintptr_t>(values) % sizeof(Quad) == 0;
}

}  // namespace keel::gpu
