#include "engine/picture_rows.h"

#include <algorithm>

namespace keel::engine {

PictureRows::PictureRows(Device& device, const MediaEncoder& encoder, int max_rows, int columns)
    : device_(device),
      encoder_(encoder),
      latest_(device, encoder.max_tokens(), columns),
      set_aside_(device, max_rows, columns) {}

void PictureRows::encode(std::span<const Work> step) {
  pieces_.clear();
  int first_row = 0;
  for (const Work& work : step) {
    const Sequence& sequence = *work.sequence;
    const int start = sequence.state.tokens;
    for (const auto& picture : sequence.history.pictures_in(start, start + work.rows)) {
      hold(*sequence.job, picture.index);
      const int first = std::max(picture.first, start);
      const int rows = std::min(picture.end, start + work.rows) - first;
      const int row = first_row + first - start;
      pieces_.push_back({set_aside_.slice(row, rows), row});
      copy(pieces_.back().rows, latest_.slice(first - picture.first, rows));
    }
    first_row += work.rows;
  }
}

void PictureRows::paste(Matrix residual) const {
  for (const auto& [rows, first_row] : pieces_) {
    copy(residual.slice_rows(first_row, rows.rows), rows);
  }
}

void PictureRows::hold(const Job& job, int picture) {
  if (held_ == std::pair(job.id, picture)) return;
  held_.reset();  // for the encoder may throw
  const Media& media = job.request.media[picture];
  encoder_.encode(media, latest_.top(media.tokens()));
  held_.emplace(job.id, picture);
}

void PictureRows::copy(Matrix to, Matrix from) const {
  device_.copy(to.data, from.data, sizeof(float) * from.rows * from.columns);
}

}  // namespace keel::engine
