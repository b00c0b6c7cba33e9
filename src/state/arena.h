#pragma once

#include <map>
#include <string>
#include <tuple>

#include "runtime/device.h"
#include "tensor/matrix.h"

namespace keel {

// The rows that pass between ops, reserved at load so that a step allocates nothing.
class Arena {
 public:
  Arena(Device& device, int max_rows) : device_(device), max_rows_(max_rows) {}

  // A matrix of max_rows with no gap between rows. Callers that give the same name, width and
  // type share it, which is how all layers come to use the same few buffers.
  Matrix rows(const std::string& name, int columns, DType dtype);

  std::size_t bytes() const { return bytes_; }

 private:
  Device& device_;
  int max_rows_;
  std::map<std::tuple<std::string, int, DType>, Buffer> buffers_;
  std::size_t bytes_ = 0;
};

}  // namespace keel
