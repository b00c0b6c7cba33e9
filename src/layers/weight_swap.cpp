#include "layers/weight_swap.h"

namespace keel::layers {

WeightSwap::WeightSwap(Device& device, std::size_t first, std::size_t second, std::size_t overlap)
    : device_(device),
      overlap_(overlap),
      second_start_(first - overlap),
      memory_(device.allocate(second_start_ + second)) {}

void WeightSwap::keep(int set) {
  if (overlap_ == 0) return;
  kept_[set] = device_.allocate_staging(overlap_);
  device_.download(kept_[set].get(), place_of(1), overlap_);
  device_.synchronize();
  present_ = set;
}

void WeightSwap::bring(int set) {
  if (overlap_ == 0 || present_ == set) return;
  device_.upload(place_of(1), kept_[set].get(), overlap_);
  // Kernels fetch weights without waiting for earlier work.
  device_.synchronize();
  present_ = set;
}

}  // namespace keel::layers
