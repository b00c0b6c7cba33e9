#pragma once

#include <span>
#include <vector>

#include "models/qwen_image/shape.h"
#include "ops/activate.h"

namespace keel::models::qwen_image {

// The shifts, scales and gates of every block, in a table with a row for each time. A third of
// Qwen-Image's weights make them, so those are read once for several steps.
class Modulations {
 public:
  static constexpr int kTimesAtOnce = 8;

  Modulations(layers::Loader& load, const Shape& shape, int rows);

  // Fills a row for each time, and waits for that.
  void compute(std::span<const float> times, int first_row) const;

  Matrix of_block(int index) const {
    return table_.slice_columns(index * block_width_, block_width_);
  }
  // These two come after the last block.
  Matrix last_scales() const { return of_block(layers_).slice_columns(0, hidden_); }
  Matrix last_shifts() const { return of_block(layers_).slice_columns(hidden_, hidden_); }

 private:
  Device& device_;
  int layers_;
  int hidden_;
  int block_width_;
  ops::Planned<ops::Activate> activate_;
  std::vector<layers::Linear> embedders_;    // each followed by SiLU
  std::vector<layers::Linear> projections_;  // Qwen-Image's for each part of a row; JoyImage's one
  std::vector<layers::Vector> offsets_;      // that JoyImage adds to that one, for each part
  Matrix passing_[2];
  Matrix table_;
};

}  // namespace keel::models::qwen_image
