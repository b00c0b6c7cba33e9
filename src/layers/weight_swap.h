#pragma once

#include <array>
#include <cstddef>

#include "runtime/device.h"

namespace keel::layers {

// Device memory for two sets of weights that are never used at once. The end of the first may
// overlap the start of the second: only that much is kept on the host, and uploaded in its turn.
class WeightSwap {
 public:
  // All three are multiples of 256, and the overlap is no larger than either set.
  WeightSwap(Device& device, std::size_t first, std::size_t second, std::size_t overlap);

  std::byte* place_of(int set) const { return memory_.get() + (set == 0 ? 0 : second_start_); }

  // Call it once a set has been loaded into its place, and before the other is.
  void keep(int set);

  // Makes a set whole.
  void bring(int set);

 private:
  Device& device_;
  std::size_t overlap_;
  std::size_t second_start_;
  Buffer memory_;
  std::array<Buffer, 2> kept_;
  int present_ = 0;
};

}  // namespace keel::layers
