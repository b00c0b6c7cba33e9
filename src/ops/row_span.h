#pragma once

#include <cstddef>
#include <cstdint>

#include "base/portable.h"

namespace keel::ops {

// Signals lie one after another, with a row for each moment. Each row is told where its own lies.
struct RowSpan {
  std::int32_t first;
  std::int32_t end;
  // These two are for a piece of a longer signal, whose earlier rows a slot keeps.
  std::int32_t position = 0;  // of its first row
  std::int32_t slot = 0;
};

// A ring of the latest rows in each slot.
struct SignalPast {
  float* rings = nullptr;
  std::size_t slot_values = 0;  // from one ring to the next
  int rows = 0;

  KEEL_HOST_DEVICE float* row(int slot, int position, int columns) const {
    return rings + slot * slot_values + position % rows * columns;
  }
};

}  // namespace keel::ops
