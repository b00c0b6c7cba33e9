#include "state/arena.h"

namespace keel {

Matrix Arena::rows(const std::string& name, int columns, DType dtype) {
  Buffer& buffer = buffers_[{name, columns, dtype}];
  if (!buffer) {
    const std::size_t bytes = size_of(dtype) * columns * max_rows_;
    buffer = device_.allocate(bytes);
    bytes_ += bytes;
  }
  return {buffer.get(), dtype, max_rows_, columns, columns};
}

}  // namespace keel
