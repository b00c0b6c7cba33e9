#pragma once

#include <cstdint>

namespace keel::ops {

// Signals lie one after another, with a row for each moment. Each row is told where its own lies.
struct RowSpan {
  std::int32_t first;
  std::int32_t end;
};

}  // namespace keel::ops
