#include "engine/step_input.h"

#include <algorithm>

namespace keel::engine {

ops::Batch batch_of(const StepArrays& arrays, int rows, int segments) {
  return {.rows = rows,
          .decode_rows = rows,
          .segment_count = segments,
          .decode_segments = segments,
          .tokens = arrays.tokens,
          .positions = arrays.positions,
          .row_segments = arrays.row_segments,
          .segments = arrays.segments,
          .pages = arrays.pages,
          .axis_positions = arrays.axis_positions};
}

StepInput::StepInput(Device& device, const StepLimits& limits)
    : device_(device), axes_(limits.axes) {
  const StepBudget& most = limits.budget;
  const StepCounts step{most.rows, std::max(most.sequences, limits.logit_rows),
                        std::max(most.draws, limits.logit_rows), most.rows, axes_};
  const StepCounts guesses = count_guesses(limits.logit_rows, kMaxDrafts);
  bytes_ = std::max(step.bytes(most.adjustments, limits.page_entries),
                    guesses.bytes(most.adjustments, limits.page_entries));
  staging_ = device.allocate_staging(bytes_);
  other_staging_ = device.allocate_staging(bytes_);
  on_device_ = device.allocate(bytes_);
}

StepInput::Uploaded StepInput::upload(std::span<const Work> step, int size) {
  StepCounts counts{.axes = axes_};
  int adjustments = 0;
  for (const Work& work : step) {
    counts.rows += work.rows;
    ++counts.segments;
    counts.draws += work.draws;
    counts.scored += work.scored;
    counts.candidates += work.candidates;
    adjustments += work.adjustments;
  }
  if (size > 0) counts.rows = counts.segments = counts.draws = size;
  std::swap(staging_, other_staging_);
  const StepArrays on_host(staging_.get(), counts);
  StepWriter writer(on_host, counts, adjustments);
  for (const Work& work : step) writer.add(work);
  writer.pad(size);
  const std::span staged(staging_.get(), counts.bytes(adjustments, writer.pages()));
  device_.upload(on_device_.get(), staged.data(), staged.size());

  const StepArrays on_device(on_device_.get(), counts);
  ops::Batch batch = batch_of(on_device, counts.rows, counts.segments);
  for (const Work& work : step) {
    if (work.lane == ops::Lane::decode) continue;
    batch.decode_rows -= work.rows;
    --batch.decode_segments;
    batch.longest_prompt_segment = std::max(batch.longest_prompt_segment, work.rows);
  }
  return {batch, counts, on_host, on_device, staged};
}

ops::Batch StepInput::upload_copy(std::span<const std::byte> staged, const StepCounts& counts,
                                  const ops::Batch& theirs) {
  std::swap(staging_, other_staging_);
  std::ranges::copy(staged, staging_.get());
  device_.upload(on_device_.get(), staging_.get(), staged.size());
  ops::Batch batch = batch_of({on_device_.get(), counts}, counts.rows, counts.segments);
  batch.decode_rows = theirs.decode_rows;
  batch.decode_segments = theirs.decode_segments;
  batch.longest_prompt_segment = theirs.longest_prompt_segment;
  return batch;
}

StepArrays StepInput::upload_guesses(std::span<const Work> drafting, int size) {
  const int passes = drafting.front().drafts;
  const StepCounts counts = count_guesses(size, passes);
  int adjustments = 0;
  for (const Work& work : drafting) adjustments += work.sequence->adjustments.size();
  std::swap(staging_, other_staging_);
  StepWriter writer({staging_.get(), counts}, counts, adjustments);
  for (const Work& work : drafting) writer.add({.sequence = work.sequence, .rows = 1, .draws = 1});
  writer.pad(size);
  for (int pass = 1; pass < passes; ++pass) {
    writer.start_pass();
    for (const Work& work : drafting) {
      if (pass < work.drafts) writer.add_next_guess(*work.sequence);
    }
    writer.pad(size);
  }
  device_.upload(on_device_.get(), staging_.get(), counts.bytes(adjustments, writer.pages()));
  return {on_device_.get(), counts};
}

StepCounts StepInput::count_guesses(int size, int passes) const {
  return {size * (passes + 1), size * passes, size * passes, 0, axes_};
}

}  // namespace keel::engine
