#include "layers/flat_batch.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/rounding.h"

namespace keel::layers {

std::vector<Slab> cut_slabs(int rows, int max_rows) {
  std::vector<Slab> slabs;
  for (int first = 0; first < rows; first += max_rows) {
    slabs.push_back({first, {.batch = {.rows = std::min(max_rows, rows - first)}}});
  }
  return slabs;
}

SlabPort::SlabPort(Loader& load, const Spec& spec)
    : device_(load.device()),
      spec_(spec),
      max_rows_(load.max_rows()),
      positions_(load.array<std::int32_t>(spec.name + " positions", spec.max_tokens)),
      row_segments_(load.array<std::int32_t>(spec.name + " row segments", spec.max_tokens)),
      segments_(load.array<ops::Segment>(spec.name + " segments",
                                         spec.max_tokens / max_rows_ + spec.max_runs)),
      pages_(load.array<PageId>(spec.name + " page list", spec.max_pages)) {}

std::vector<Slab> SlabPort::send(std::span<const Run> runs,
                                 const std::vector<PageId>& pages) const {
  int rows = 0;
  for (const Run& run : runs) rows += run.positions.count;
  require(rows <= spec_.max_tokens && std::ssize(runs) <= spec_.max_runs &&
              std::ssize(pages) <= spec_.max_pages,
          "a batch of the {} takes at most {} tokens in {} sequences", spec_.name, spec_.max_tokens,
          spec_.max_runs);
  std::vector<Slab> slabs = cut_slabs(rows, max_rows_);
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> row_segments;
  std::vector<ops::Segment> segments;
  // To attention, a sequence is a prompt whose every chunk lists all of its pages.
  for (const auto& [run, own] : runs) {
    for (int position = run.first; run.holds(position); ++position) {
      const int row = static_cast<int>(positions.size()) % max_rows_;
      ops::Batch& batch = slabs[positions.size() / max_rows_].step.batch;
      if (row == 0) {
        batch.positions = positions_ + positions.size();
        batch.row_segments = row_segments_ + positions.size();
        batch.segments = segments_ + segments.size();
        batch.pages = pages_;
      }
      if (row == 0 || position == run.first) {
        segments.push_back({.first_row = row, .first_position = position, .own = own});
        ++batch.segment_count;
      }
      batch.longest_prompt_segment = std::max(batch.longest_prompt_segment, ++segments.back().rows);
      positions.push_back(position);
      row_segments.push_back(batch.segment_count - 1);
    }
  }
  if (rows > 0) {
    upload(device_, positions_, positions);
    upload(device_, row_segments_, row_segments);
    upload(device_, segments_, segments);
    upload(device_, pages_, pages);
  }
  device_.synchronize();
  return slabs;
}

std::vector<Slab> SlabPort::send(std::span<const int> lengths) const {
  std::vector<Run> runs;
  std::vector<PageId> pages;
  for (const int length : lengths) {
    runs.push_back({{0, length}, {static_cast<int>(pages.size()), length}});
    for (int position = 0; position < length; position += ops::kPageTokens)
      pages.push_back(static_cast<PageId>(pages.size()));
  }
  return send(runs, pages);
}

FlatBatchMemory::FlatBatchMemory(Loader& load, const Spec& spec)
    : hidden_(spec.hidden),
      port_(load, {spec.name, spec.max_tokens, spec.max_sequences, spec.max_pages()}),
      residual_(load.array<float>(spec.name + " residual", spec.max_tokens, spec.hidden)),
      spare_{load.array<std::byte>(spec.name + " activations", spec.max_tokens,
                                   size_of(load.activation_dtype()) * spec.widest_activations),
             load.activation_dtype()},
      cache_{load.array<std::byte>(spec.name + " pages", spec.max_pages(),
                                   spec.heads.token_bytes() * ops::kPageTokens),
             spec.heads.token_bytes() * ops::kPageTokens} {}

FlatBatch FlatBatchMemory::stage(std::span<const int> lengths) const {
  const int rows = std::accumulate(lengths.begin(), lengths.end(), 0);
  return {port_.send(lengths),
          {residual_, DType::f32, rows, hidden_, hidden_},
          cache_,
          spare_.top(rows)};
}

}  // namespace keel::layers
