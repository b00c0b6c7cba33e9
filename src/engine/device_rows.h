#pragma once

#include "runtime/device.h"
#include "tensor/matrix.h"

namespace keel::engine {

// An fp32 matrix that owns its device memory.
class DeviceRows {
 public:
  DeviceRows(Device& device, int rows, int columns)
      : buffer_(device.allocate(sizeof(float) * rows * columns)),
        all_{buffer_.get(), DType::f32, rows, columns, columns} {}

  int rows() const { return all_.rows; }
  Matrix slice(int first, int count) const { return all_.slice_rows(first, count); }
  Matrix top(int count) const { return all_.top(count); }
  std::size_t bytes() const { return sizeof(float) * all_.rows * all_.columns; }

 private:
  Buffer buffer_;
  Matrix all_;
};

}  // namespace keel::engine
