#pragma once

#include <algorithm>

#include "backends/cpu/routines.h"

namespace keel::cpu {

// The form in which a weight's panels take their input rows.
class InputForm {
 public:
  InputForm(const Routines& routines, const ops::Linear::Spec& spec)
      : kind_(kind_for(routines, spec.weight.format, spec.served)),
        groups_(panel_groups(spec.weight)) {}

  std::size_t row_bytes() const {
    return groups_ *
           visit_group(kind_, []<class Group>(std::type_identity<Group>) { return sizeof(Group); });
  }

  // Cuts `rows` into blocks of about the same size.
  int block_rows(int rows) const {
    const int fitting = static_cast<int>(kBlockBytes / row_bytes()) / kBlockRowStep * kBlockRowStep;
    const int most = std::clamp(fitting, kMinBlockRows, InputBlock::kMaxRows);
    return round_up(ceil_div(rows, ceil_div(rows, most)), kBlockRowStep);
  }

  // `groups` has row_bytes() for the rows of all blocks.
  InputBlock block(std::byte* groups, int first_row, int rows) const {
    return {groups + first_row * row_bytes(), kind_, first_row, rows};
  }

  // Fills in one row of `to` from a block of one row.
  void copy_row(const InputBlock& from, const InputBlock& to, int row) const {
    visit_group(kind_, [&]<class Group>(std::type_identity<Group>) {
      const auto* groups = static_cast<const Group*>(from.groups);
      for (int i = 0; i < groups_; ++i)
        static_cast<Group*>(to.groups)[i * to.rows + row] = groups[i];
    });
  }

 private:
  // A block of inputs should stay in a core's own cache while the panels stream past it.
  static constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
  // Whole register tiles, of floats and of integers alike.
  static constexpr int kBlockRowStep = 12;
  // With fewer rows in a block, fetching and unpacking the weights would show.
  static constexpr int kMinBlockRows = 36;

  static GroupKind kind_for(const Routines& routines, WeightFormat format, DType served) {
    const Coding coding = coding_of(format);
    if (is_quantized(format) && coding.numbers != Numbers::e4m3 && served != DType::f32) {
      return needs_sums(coding) ? GroupKind::summed : GroupKind::int8;
    }
    const bool both_bf16 = format == WeightFormat::bf16 && served == DType::bf16;
    return both_bf16 && routines.takes_bf16_groups ? GroupKind::bf16 : GroupKind::f32;
  }

  GroupKind kind_;
  int groups_;
};

// Returns `to`.
inline const float* reorder(const float* values, const std::int32_t* order, int count, float* to) {
  for (int i = 0; i < count; ++i) to[i] = values[order[i]];
  return to;
}

// A grain for products of bands with `rows` rows.
inline int bands_worth_a_thread(const ops::WeightShape& weight, int rows) {
  return static_cast<int>(ceil_div(std::size_t{32} << 10, panel_bytes(weight) * rows));
}

}  // namespace keel::cpu
