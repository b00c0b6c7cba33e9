#pragma once

#include <cstddef>

#include "base/portable.h"
#include "tensor/dtype.h"
#include "tensor/half.h"

namespace keel {

// A view of row-major values in some device's memory. It owns nothing.
struct Matrix {
  void* data = nullptr;
  DType dtype = DType::f32;
  int rows = 0;
  int columns = 0;
  int stride = 0;  // values from one row to the next

  template <class T>
  KEEL_HOST_DEVICE T* row(int index) const {
    return static_cast<T*>(data) + static_cast<std::ptrdiff_t>(index) * stride;
  }

  Matrix slice_rows(int first, int count) const {
    return {offset(static_cast<std::size_t>(first) * stride), dtype, count, columns, stride};
  }
  Matrix slice_columns(int first, int count) const {
    return {offset(first), dtype, rows, count, stride};
  }
  Matrix top(int count) const { return slice_rows(0, count); }

 private:
  void* offset(std::size_t values) const {
    return static_cast<std::byte*>(data) + values * size_of(dtype);
  }
};

// Calls `visitor` with a value of the C++ type that `dtype` stands for.
template <class Visitor>
decltype(auto) visit(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::f32: return visitor(float{});
    case DType::f16: return visitor(F16{});
    case DType::bf16: break;
  }
  return visitor(BF16{});
}

// Single values of a matrix in host memory, for code that need not be fast.
inline float get(const Matrix& matrix, int row, int column) {
  return visit(matrix.dtype, [&]<class T>(T) { return to_float(matrix.row<T>(row)[column]); });
}

inline void set(const Matrix& matrix, int row, int column, float value) {
  visit(matrix.dtype, [&]<class T>(T) { matrix.row<T>(row)[column] = from_float<T>(value); });
}

}  // namespace keel
