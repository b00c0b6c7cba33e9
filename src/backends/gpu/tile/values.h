#pragma once

#include "backends/gpu/tile/runs.h"

// Values whose type is known only at run time, for kernels that are not bound by arithmetic.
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

// Four values from a column that is a multiple of four. Those from `end` on are zeros.
template <class T>
__device__ __forceinline__ Quad load_quad(const T* row, int column, int end) {
  if (column + 4 <= end && reinterpret_cast<std::uintptr_t>(row) % (4 * sizeof(T)) == 0) {
    return load_run<4>(row + column);
  }
  Quad values;
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) values.at[i] = column + i < end ? widen(row[column + i]) : 0;
  return values;
}

__device__ __forceinline__ Quad load_quad(const Matrix& matrix, int row, int column, int end) {
  if (matrix.dtype == DType::f32) return load_quad(matrix.row<float>(row), column, end);
  if (matrix.dtype == DType::f16) return load_quad(matrix.row<F16>(row), column, end);
  return load_quad(matrix.row<BF16>(row), column, end);
}

template <class T>
__device__ __forceinline__ void store_quad(T* row, int column, int end, const Quad& values) {
  if (column + 4 <= end && reinterpret_cast<std::uintptr_t>(row) % (4 * sizeof(T)) == 0) {
    return store_run(row + column, values);
  }
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (column + i < end) row[column + i] = round_to<T>(values.at[i]);
  }
}

__device__ __forceinline__ void store_quad(const Matrix& matrix, int row, int column, int end,
                                           const Quad& values) {
  if (matrix.dtype == DType::f32) return store_quad(matrix.row<float>(row), column, end, values);
  if (matrix.dtype == DType::f16) return store_quad(matrix.row<F16>(row), column, end, values);
  store_quad(matrix.row<BF16>(row), column, end, values);
}

}  // namespace keel::gpu
