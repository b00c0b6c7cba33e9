#include "step.h"

#include <algorithm>

namespace keel::test {
namespace {

template <class Place>
ops::Batch batch_of(const StepRows& rows, const Place& place) {
  ops::Batch batch = rows.counts;
  batch.tokens = place(rows.tokens);
  batch.positions = place(rows.positions);
  batch.row_segments = place(rows.row_segments);
  batch.segments = place(rows.segments);
  batch.pages = place(rows.pages);
  return batch;
}

}  // namespace

StepShape StepShape::in_lane(std::vector<Piece> pieces, ops::Lane lane) {
  const int count = static_cast<int>(pieces.size());
  if (lane == ops::Lane::prompt) return {std::move(pieces)};
  return {std::move(pieces), count, count == 1 ? 0 : 2};
}

int StepShape::real_rows() const {
  int count = 0;
  for (const Piece& piece : pieces) count += piece.rows;
  return count;
}

StepRows::StepRows(const StepShape& step) {
  for (const auto [sequence, first, count] : step.pieces) {
    const int index = static_cast<int>(segments.size());
    segments.push_back({static_cast<std::int32_t>(positions.size()), count, first});
    for (int position = first; position < first + count; ++position) {
      sequences.push_back(sequence);
      positions.push_back(position);
      row_segments.push_back(index);
    }
    if (index < step.decode_pieces) {
      counts.decode_rows += count;
    } else {
      counts.longest_prompt_segment = std::max(counts.longest_prompt_segment, count);
    }
  }
  counts.rows = step.rows();
  counts.decode_rows += step.padding_rows;
  // As in a graph, padding comes with segments of no rows.
  segments.resize(segments.size() + step.padding_rows);
  counts.segment_count = static_cast<int>(segments.size());
  counts.decode_segments = step.decode_pieces + step.padding_rows;
  tokens.resize(step.rows());
  positions.resize(step.rows());
  row_segments.resize(step.rows(), ops::kPaddingRow);
}

ops::Batch StepRows::on_host() const {
  return batch_of(*this, [](const auto& values) { return values.data(); });
}

ops::Batch StepRows::on_device(Memory& memory) const {
  return batch_of(*this, [&](const auto& values) { return memory.put(values); });
}

}  // namespace keel::test
