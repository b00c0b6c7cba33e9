#include "engine/step_input.h"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "base/rounding.h"
#include "ops/noise.h"

namespace keel::engine {
namespace {

constexpr std::size_t kArrayAlignment = 64;
constexpr int kEntriesPerAdjustment = sizeof(ops::Adjustment) / sizeof(PageId);
static_assert(sizeof(ops::Adjustment) % sizeof(PageId) == 0);

// Calls `place` with each array that has a fixed length, and that length.
template <class Place>
void for_each_array(const StepCounts& counts, const Place& place) {
  place(&StepArrays::tokens, counts.rows);
  place(&StepArrays::positions, counts.rows);
  place(&StepArrays::axis_positions, counts.axes ? counts.rows * ops::kRopeAxes : 0);
  place(&StepArrays::row_segments, counts.rows);
  place(&StepArrays::segments, counts.segments);
  place(&StepArrays::sample_rows, counts.draws);
  place(&StepArrays::sources, counts.outputs());
  place(&StepArrays::top_counts, counts.outputs());
  place(&StepArrays::targets, counts.scored);
}

template <class T>
std::size_t bytes_of(T* StepArrays::*, int count) {
  return round_up(sizeof(T) * count, kArrayAlignment);
}

std::size_t bytes_for(const StepCounts& counts, std::size_t tail_entries) {
  std::size_t bytes = tail_entries * sizeof(PageId);
  for_each_array(counts, [&](auto array, int count) { bytes += bytes_of(array, count); });
  return bytes;
}

// Fills the arrays in the host's copy, one piece of work after another.
class Writer {
 public:
  Writer(const StepArrays& arrays, const StepCounts& counts, int adjustments)
      : arrays_(arrays),
        axes_(counts.axes),
        first_scored_(counts.draws),
        entry_(adjustments * kEntriesPerAdjustment) {}

  void add(const Work& work) {
    add_draws(work);
    add_scored(work);
    add_rows(work);
  }

  void add_padding() {
    arrays_.sample_rows[done_.draws] = {};
    add_output(done_.draws++, done_.rows, std::nullopt);
    arrays_.segments[done_.segments++] = {.first_row = done_.rows};
    arrays_.tokens[done_.rows] = 0;
    arrays_.positions[done_.rows] = 0;
    if (axes_) set_axes(done_.rows, {});
    arrays_.row_segments[done_.rows++] = ops::kPaddingRow;
  }

  int tail_entries() const { return entry_; }

 private:
  void set_axes(int row, const Axes& axes) const {
    std::ranges::copy(axes, arrays_.axis_positions + row * ops::kRopeAxes);
  }

  void add_output(int output, int row, std::optional<int> logprobs) const {
    arrays_.sources[output] = row;
    arrays_.top_counts[output] = logprobs.value_or(-1);
  }

  void add_draws(const Work& work) {
    const Sequence& sequence = *work.sequence;
    const SamplingParams& sampling = sequence.request().sampling;
    // Both leave only the likeliest token, and neither is safe to compute with.
    const bool greedy = sampling.top_p == 0 || sampling.temperature < FLT_MIN;
    for (const int choice : std::span(sequence.choices).first(work.draws)) {
      arrays_.sample_rows[done_.draws] = {
          .noise_key = ops::noise_key(sampling.seed, choice, sequence.history.size()),
          .temperature = greedy ? 0 : sampling.temperature,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .top_k = sampling.top_k,
          .first_adjustment = adjustment_,
          .adjustment_count = work.adjustments};
      add_output(done_.draws++, done_.rows + work.rows - 1, sequence.request().logprobs);
    }
    std::copy_n(sequence.adjustments.list().begin(), work.adjustments,
                arrays_.adjustments + adjustment_);
    adjustment_ += work.adjustments;
  }

  void add_scored(const Work& work) {
    const Sequence& sequence = *work.sequence;
    for (int position = work.first_scored; position < work.first_scored + work.scored; ++position) {
      arrays_.targets[done_.scored] = sequence.history.tokens()[position + 1];
      add_output(first_scored_ + done_.scored++, done_.rows + position - sequence.state.tokens,
                 sequence.request().prompt_logprobs);
    }
  }

  void add_rows(const Work& work) {
    const History& history = work.sequence->history;
    const SequenceState& state = work.sequence->state;
    const int row = done_.rows;
    std::copy_n(history.tokens().begin() + state.tokens, work.rows, arrays_.tokens + row);
    std::iota(arrays_.positions + row, arrays_.positions + row + work.rows, state.tokens);
    for (int i = 0; i < work.rows && axes_; ++i)
      set_axes(row + i, history.axes_of(state.tokens + i));
    std::fill_n(arrays_.row_segments + row, work.rows, done_.segments);
    arrays_.segments[done_.segments++] = {
        .first_row = row,
        .rows = work.rows,
        .first_position = state.tokens,
        .own = add_pages(state.pages, state.tokens + work.rows),
        .encoder = add_pages(state.encoder, history.encoder_tokens()),
        .slot = state.slot};
    done_.rows += work.rows;
  }

  ops::PageList add_pages(std::span<const PageId> pages, int tokens) {
    const ops::PageList list{entry_, tokens};
    std::ranges::copy(pages, arrays_.pages + entry_);
    entry_ += static_cast<int>(pages.size());
    return list;
  }

  const StepArrays& arrays_;
  bool axes_;
  StepCounts done_;
  int first_scored_;
  int adjustment_ = 0;
  int entry_;
};

ops::Batch describe(std::span<const Work> step, const StepCounts& counts,
                    const StepArrays& arrays) {
  ops::Batch batch{.rows = counts.rows,
                   .decode_rows = counts.rows,
                   .segment_count = counts.segments,
                   .decode_segments = counts.segments,
                   .tokens = arrays.tokens,
                   .positions = arrays.positions,
                   .row_segments = arrays.row_segments,
                   .segments = arrays.segments,
                   .pages = arrays.pages,
                   .axis_positions = counts.axes ? arrays.axis_positions : nullptr};
  for (const Work& work : step) {
    if (work.lane == ops::Lane::decode) continue;
    batch.decode_rows -= work.rows;
    --batch.decode_segments;
    batch.longest_prompt_segment = std::max(batch.longest_prompt_segment, work.rows);
  }
  return batch;
}

}  // namespace

StepArrays::StepArrays(std::byte* base, const StepCounts& counts) {
  for_each_array(counts, [&]<class T>(T* StepArrays::* array, int count) {
    this->*array = reinterpret_cast<T*>(base);
    base += bytes_of(array, count);
  });
  adjustments = reinterpret_cast<ops::Adjustment*>(base);
  pages = reinterpret_cast<PageId*>(base);
}

StepInput::StepInput(Device& device, const StepLimits& limits)
    : device_(device), axes_(limits.axes) {
  const auto [sequences, rows, draws, adjustments, alignment] = limits.budget;
  bytes_ = bytes_for({rows, std::max(sequences, limits.logit_rows), draws, rows, axes_},
                     std::size_t{kEntriesPerAdjustment} * adjustments + limits.page_entries);
  staging_ = device.allocate_staging(bytes_);
  on_device_ = device.allocate(bytes_);
}

StepInput::Uploaded StepInput::upload(std::span<const Work> step, int padding) {
  StepCounts counts{padding, padding, padding, 0, axes_};
  int adjustments = 0;
  for (const Work& work : step) {
    counts.rows += work.rows;
    ++counts.segments;
    counts.draws += work.draws;
    counts.scored += work.scored;
    adjustments += work.adjustments;
  }
  const StepArrays on_host(staging_.get(), counts);
  Writer writer(on_host, counts, adjustments);
  for (const Work& work : step) writer.add(work);
  for (int i = 0; i < padding; ++i) writer.add_padding();
  device_.upload(on_device_.get(), staging_.get(), bytes_for(counts, writer.tail_entries()));

  const StepArrays on_device(on_device_.get(), counts);
  return {describe(step, counts, on_device), counts, on_host, on_device};
}

}  // namespace keel::engine
