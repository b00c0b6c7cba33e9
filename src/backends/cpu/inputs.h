#pragma once

#include <algorithm>

#include "backends/cpu/routines.h"

namespace keel::cpu {

// The form in which a weight's panels take their input rows.
class InputForm {
 public:
  InputForm(const ops::WeightShape& weight, DType served)
      : quantized_(is_quantized(weight.format) && served != DType::f32),
        tiles_(panel_tiles(weight)) {}

  std::size_t row_bytes() const {
    return tiles_ * (quantized_ ? sizeof(Int8Group) : sizeof(FloatGroup));
  }

  // Cuts `rows` into blocks of about the same size.
  int block_rows(int rows) const {
    const int fitting = static_cast<int>(kBlockBytes / row_bytes()) / kBlockRowStep * kBlockRowStep;
    const int most = std::clamp(fitting, kMinBlockRows, InputBlock::kMaxRows);
    return round_up(ceil_div(rows, ceil_div(rows, most)), kBlockRowStep);
  }

  // `groups` has row_bytes() for the rows of all blocks.
  InputBlock block(std::byte* groups, int first_row, int rows) const {
    return {groups + first_row * row_bytes(), quantized_, first_row, rows};
  }

  // Fills in one row of `to` from a block of one row.
  void copy_row(const InputBlock& from, const InputBlock& to, int row) const {
    const auto copy = [&]<class Group>(const Group* groups) {
      for (int i = 0; i < tiles_; ++i)
        static_cast<Group*>(to.groups)[i * to.rows + row] = groups[i];
    };
    if (quantized_) return copy(static_cast<const Int8Group*>(from.groups));
    copy(static_cast<const FloatGroup*>(from.groups));
  }

 private:
  // A block of inputs should stay in a core's own cache while the panels stream past it.
  static constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
  // Whole register tiles, of floats and of integers alike.
  static constexpr int kBlockRowStep = 12;
  // With fewer rows in a block, fetching and unpacking the weights would show.
  static constexpr int kMinBlockRows = 36;

  bool quantized_;
  int tiles_;
};

// A grain for products of bands with `rows` rows.
inline int bands_worth_a_thread(const ops::WeightShape& weight, int rows) {
  return static_cast<int>(ceil_div(std::size_t{32} << 10, panel_bytes(weight) * rows));
}

}  // namespace keel::cpu
