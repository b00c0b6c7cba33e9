#pragma once

#include <cstddef>

#include "ops/batch.h"

namespace keel::ops {

// One layer's share of every slot. The order of values within it is the backend's own, and all
// zeros is the state before the first token.
struct Slots {
  std::byte* base = nullptr;
  std::size_t stride = 0;  // bytes, a multiple of 256

  KEEL_HOST_DEVICE std::byte* at(SlotId id) const {
    return base + static_cast<std::size_t>(id) * stride;
  }
};

// Where a ring of the latest `size` rows keeps a position, which may be as low as -size.
KEEL_HOST_DEVICE constexpr int place_in_ring(int position, int size) {
  return (position + size) % size;
}

}  // namespace keel::ops
