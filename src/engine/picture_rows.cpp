#include "engine/picture_rows.h"

#include <algorithm>

namespace keel::engine {

PictureRows::PictureRows(Device& device, const MediaEncoder& encoder, int max_rows, int columns)
    : device_(device),
      encoder_(encoder),
      latest_(device, (1 + encoder.depth()) * encoder.max_tokens(), columns),
      set_aside_(device, (1 + encoder.depth()) * max_rows, columns) {}

void PictureRows::encode(std::span<const Work> step) {
  pieces_.clear();
  step_rows_ = 0;
  for (const Work& work : step) step_rows_ += work.rows;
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
      if (const Matrix deep = deep_rows(); pieces_.size() == 1 && deep.rows > 0)
        device_.fill(deep.data, std::byte{0}, sizeof(float) * deep.rows * deep.columns);
      for (int layer = 0; layer <= encoder_.depth(); ++layer) {
        copy(set_aside_.slice(layer * step_rows_ + row, rows),
             latest_.slice(layer * (picture.end - picture.first) + first - picture.first, rows));
      }
    }
    first_row += work.rows;
  }
}

void PictureRows::paste(Matrix residual) const {
  for (const auto& [rows, first_row] : pieces_) {
    copy(residual.slice_rows(first_row, rows.rows), rows);
  }
}

Matrix PictureRows::deep_rows() const {
  return set_aside_.slice(step_rows_, pieces_.empty() ? 0 : encoder_.depth() * step_rows_);
}

void PictureRows::hold(const Job& job, int picture) {
  if (held_ == std::pair(job.id, picture)) return;
  held_.reset();  // for the encoder may throw
  const Media& media = job.request.media[picture];
  encoder_.encode(media, latest_.top((1 + encoder_.depth()) * media.tokens()));
  held_.emplace(job.id, picture);
}

void PictureRows::copy(Matrix to, Matrix from) const {
  device_.copy(to.data, from.data, sizeof(float) * from.rows * from.columns);
}

}  // namespace keel::engine
