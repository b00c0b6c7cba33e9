#pragma once

#include "backends/gpu/tile/simt.h"
#include "tensor/matrix.h"

// Single values whose type is known only at run time, for kernels that are not bound by arithmetic.
namespace keel::gpu {

__device__ inline float load_value(const void* values, DType dtype, std::ptrdiff_t index) {
  if (dtype == DType::f32) return static_cast<const float*>(values)[index];
  if (dtype == DType::f16) return widen(static_cast<const F16*>(values)[index]);
  return widen(static_cast<const BF16*>(values)[index]);
}

__device__ inline void store_value(void* values, DType dtype, std::ptrdiff_t index, float value) {
  if (dtype == DType::f32) {
    static_cast<float*>(values)[index] = value;
  } else if (dtype == DType::f16) {
    static_cast<F16*>(values)[index] = round_to<F16>(value);
  } else {
    static_cast<BF16*>(values)[index] = round_to<BF16>(value);
  }
}

__device__ inline float load_value(const Matrix& matrix, int row, int column) {
  return load_value(matrix.data, matrix.dtype, std::ptrdiff_t{row} * matrix.stride + column);
}

__device__ inline void store_value(const Matrix& matrix, int row, int column, float value) {
  store_value(matrix.data, matrix.dtype, std::ptrdiff_t{row} * matrix.stride + column, value);
}

}  // namespace keel::gpu
