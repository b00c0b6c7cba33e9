#include "ops/backend.h"

#include <vector>

namespace keel::ops {

void Backend::place(const WeightSource& source, void* into) {
  std::vector<std::byte> row(source.row_bytes());
  for (int index = 0; index < source.rows; ++index) {
    source.read(index, 1, row.data());
    device().upload(static_cast<std::byte*>(into) + index * row.size(), row.data(), row.size());
    device().synchronize();
  }
}

}  // namespace keel::ops
