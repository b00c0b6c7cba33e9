#include "script.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"

namespace keel::test {
namespace {

// Zeroed slots in no order, with poison after each and in two spare ones.
class SlotPool {
 public:
  SlotPool(ops::Backend& backend, std::size_t slot_bytes, int sequences)
      : memory_(backend), slot_bytes_(slot_bytes), ids_(sequences + 2) {
    Random random(sequences);
    for (int i = 0; i < std::ssize(ids_); ++i) {
      ids_[i] = static_cast<SlotId>(i);
      std::swap(ids_[i], ids_[random.below(i + 1)]);
    }
    slots_.stride = round_up(slot_bytes, 256) + 256;
    bytes_ = ids_.size() * slots_.stride;
    slots_.base = memory_.poisoned(bytes_);
    ids_.resize(sequences);
    for (const SlotId id : ids_) backend.device().fill(slots_.at(id), std::byte{0}, slot_bytes);
  }

  const ops::Slots& slots() const { return slots_; }
  SlotId id_of(int sequence) const { return ids_[sequence]; }

  void check_surroundings() {
    std::vector<std::byte> bytes = memory_.fetch(slots_.base, bytes_);
    const ops::Slots copy{bytes.data(), slots_.stride};
    for (const SlotId id : ids_) std::fill_n(copy.at(id), slot_bytes_, kPoison);
    EXPECT_TRUE(is_poison(bytes)) << "the kernel wrote outside the slots of its segments";
  }

 private:
  Memory memory_;
  std::size_t slot_bytes_;
  std::vector<SlotId> ids_;
  std::size_t bytes_;
  ops::Slots slots_;
};

}  // namespace

Script& Script::step(std::vector<Turn> decodes, const std::vector<Turn>& prompts) {
  const int decode_count = static_cast<int>(decodes.size());
  Step added{{{}, decode_count, decode_count > 1 && prompts.empty() ? 2 : 0}, std::move(decodes)};
  added.turns.insert(added.turns.end(), prompts.begin(), prompts.end());
  for (const Turn& turn : added.turns) {
    if (turn.sequence >= std::ssize(sequences_)) sequences_.resize(turn.sequence + 1);
    Progress& progress = sequences_[turn.sequence];
    added.shape.pieces.push_back({turn.sequence, progress.length, turn.rows});
    added.replayed.push_back(progress.accepted_drafts);
    progress = {progress.length + turn.rows - turn.rejected,
                std::max(turn.drafts - turn.rejected, 0)};
  }
  steps_.push_back(std::move(added));
  return *this;
}

Script& Script::one_by_one(int sequence, int rows) {
  for (int row = 0; row < rows; ++row) step({{sequence}});
  return *this;
}

std::vector<Table> Script::play(ops::Backend& backend, const Operands& operands,
                                const Call& call) const {
  SlotPool pool(backend, operands.slot_bytes, static_cast<int>(sequences_.size()));
  std::vector<Table> outputs;
  outputs.reserve(sequences_.size());
  for (const Progress& progress : sequences_) {
    outputs.emplace_back(operands.dtype, progress.length, operands.output_columns);
  }
  Random other_values(5);
  for (const Step& step : steps_) {
    StepRows rows(step.shape);
    for (std::size_t i = 0; i < step.turns.size(); ++i) {
      rows.segments[i].slot = pool.id_of(step.turns[i].sequence);
      rows.segments[i].drafts = step.turns[i].drafts;
      rows.segments[i].replayed = step.replayed[i];
    }
    const auto is_rejected = [&](int row) {
      const ops::Segment& segment = rows.segments[rows.row_segments[row]];
      return row >= segment.first_row + segment.rows - step.turns[rows.row_segments[row]].rejected;
    };
    const int real_rows = step.shape.real_rows();
    Table input(operands.dtype, step.shape.rows(), operands.input_columns);
    input.fill([&](int row, int column) {
      if (row >= real_rows) return NAN;
      if (is_rejected(row)) return other_values.between(-2, 2);
      return operands.input(rows.sequences[row], rows.positions[row], column);
    });

    Memory memory(backend);
    Table output(operands.dtype, step.shape.rows(), operands.output_columns);
    const Matrix placed = memory.put(output);
    call(rows.on_device(memory), pool.slots(), memory.put(input), placed);
    memory.fetch(output, placed);
    for (int row = 0; row < real_rows; ++row) {
      if (!is_rejected(row)) outputs[rows.sequences[row]].set_row(rows.positions[row], output, row);
    }
  }
  pool.check_surroundings();
  return outputs;
}

}  // namespace keel::test
