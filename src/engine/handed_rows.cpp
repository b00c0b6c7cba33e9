#include "engine/handed_rows.h"

#include <algorithm>

namespace keel::engine {
namespace {

bool hands_over(const Work& work) {
  const Sequence& sequence = *work.sequence;
  return sequence.first_to_hand() < sequence.state.tokens + work.rows;
}

}  // namespace

HandedRows::HandedRows(Device& device, const DecoderInfo& model, int max_rows)
    : device_(device),
      rows_(device, max_rows, model.residual_columns()),
      tap_{model.handed_layer.value(), rows_.top(max_rows)} {}

std::span<const Tap> HandedRows::taps(std::span<const Work> step) const {
  return {&tap_, std::ranges::any_of(step, hands_over) ? 1U : 0U};
}

void HandedRows::collect(std::span<const Work> step) const {
  const std::size_t columns = tap_.output.columns;
  int end_row = 0;
  for (const Work& work : step) {
    end_row += work.rows;
    if (!hands_over(work)) continue;
    Job& job = *work.sequence->job;
    std::size_t tokens = 0;
    for (const Media& media : job.request.media) tokens += media.tokens();
    // Downloads are under way into it, so it must not move.
    job.media_rows.reserve(tokens * columns);
    const int end = work.sequence->state.tokens + work.rows;
    for (const auto& picture : work.sequence->history.pictures_in(job.handed, end)) {
      const int first = std::max(picture.first, job.handed);
      const std::size_t values = (std::min(picture.end, end) - first) * columns;
      job.media_rows.resize(job.media_rows.size() + values);
      device_.download(&job.media_rows[job.media_rows.size() - values],
                       tap_.output.row<float>(end_row - (end - first)), sizeof(float) * values);
    }
    job.handed = end;
  }
}

}  // namespace keel::engine
