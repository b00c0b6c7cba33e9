#include "layers/batch_port.h"

#include <algorithm>

#include "base/error.h"
#include "layers/flat_batch.h"

namespace keel::layers {

BatchPort::BatchPort(Loader& load, const Spec& spec)
    : device_(&load.device()),
      spec_(spec),
      sent_positions_(load.array<std::int32_t>(spec.name + " positions", spec.rows)),
      sent_axes_(spec.has_axes
                     ? load.array<std::int32_t>(spec.name + " axes", spec.rows, ops::kRopeAxes)
                     : nullptr),
      sent_row_segments_(load.array<std::int32_t>(spec.name + " row segments", spec.rows)),
      sent_segments_(load.array<ops::Segment>(spec.name + " segments", spec.rows)),
      sent_pages_(load.array<PageId>(spec.name + " page list", spec.page_entries)) {}

void BatchPort::clear() {
  positions_.clear();
  axes_.clear();
  row_segments_.clear();
  segments_.clear();
  pages_.clear();
}

void BatchPort::add(int first_position, int rows, std::span<const PageId> pages,
                    std::span<const std::int32_t> axes, int axis_offset) {
  segments_.push_back({.first_row = this->rows(),
                       .rows = rows,
                       .first_position = first_position,
                       .own = {static_cast<int>(pages_.size()), first_position + rows}});
  pages_.insert(pages_.end(), pages.begin(), pages.end());
  for (int position = first_position; position < first_position + rows; ++position)
    add_row(position, static_cast<int>(segments_.size()) - 1, position + axis_offset);
  if (spec_.has_axes) std::ranges::copy_backward(axes, axes_.end());
}

void BatchPort::pad(int rows) {
  segments_.resize(rows, {.first_row = this->rows()});
  while (this->rows() < rows) add_row(0, ops::kPaddingRow, 0);
}

void BatchPort::add_row(int position, int segment, int axis_position) {
  positions_.push_back(position);
  row_segments_.push_back(segment);
  if (spec_.has_axes) axes_.insert(axes_.end(), ops::kRopeAxes, axis_position);
}

ops::Batch BatchPort::send() const {
  require(rows() <= spec_.rows && std::ssize(pages_) <= spec_.page_entries,
          "a batch of the {} is larger than was planned", spec_.name);
  const bool decodes = spec_.lane == ops::Lane::decode;
  const auto segments = static_cast<int>(segments_.size());
  return {.rows = rows(),
          .decode_rows = decodes ? rows() : 0,
          .segment_count = segments,
          .decode_segments = decodes ? segments : 0,
          .longest_prompt_segment =
              decodes ? 0 : std::ranges::max(segments_, {}, &ops::Segment::rows).rows,
          .positions = upload(*device_, sent_positions_, positions_),
          .row_segments = upload(*device_, sent_row_segments_, row_segments_),
          .segments = upload(*device_, sent_segments_, segments_),
          .pages = upload(*device_, sent_pages_, pages_),
          .axis_positions = spec_.has_axes ? upload(*device_, sent_axes_, axes_) : nullptr};
}

}  // namespace keel::layers
