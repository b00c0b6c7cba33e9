#include "engine/alignment_rows.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace keel::engine {

AlignmentRows::AlignmentRows(Device& device, const DecoderInfo& model, int max_rows)
    : device_(device),
      heads_(model.alignment_heads),
      head_columns_(model.encoder_context),
      weights_(device, std::min(max_rows, model.context), heads_ * head_columns_) {}

AlignmentTap AlignmentRows::tap(std::span<const Work> step) const {
  int first_row = 0;
  for (const Work& work : step) {
    if (work.aligns) return {first_row, weights_.top(work.rows)};
    first_row += work.rows;
  }
  return {};
}

void AlignmentRows::collect(std::span<const Work> step) const {
  const auto work = std::ranges::find_if(step, &Work::aligns);
  if (work == step.end()) return;
  Job& job = *work->sequence->job;
  const std::size_t columns = static_cast<std::size_t>(heads_) * head_columns_;
  const int first = work->sequence->state.tokens;
  job.alignment.resize(job.request.prompt.size() * columns);
  device_.download(&job.alignment[first * columns], weights_.top(work->rows).data,
                   sizeof(float) * work->rows * columns);
  job.aligned = std::max(job.aligned, first + work->rows);
}

std::vector<float> AlignmentRows::take(Job& job) const {
  std::vector<float> weights = std::exchange(job.alignment, {});
  const std::size_t positions = job.request.source ? job.request.source->positions : 0;
  const std::size_t runs = weights.size() / head_columns_;
  for (std::size_t run = 1; run < runs; ++run) {
    std::memmove(&weights[run * positions], &weights[run * head_columns_],
                 sizeof(float) * positions);
  }
  weights.resize(runs * positions);
  return weights;
}

}  // namespace keel::engine
