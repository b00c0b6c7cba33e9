#pragma once

#include <span>
#include <string>
#include <vector>

#include "layers/loader.h"
#include "ops/batch.h"

namespace keel::layers {

// Describes a batch of one lane to the device, for a stage that runs decoder layers by itself. The
// arrays keep their places, as a graph needs.
class BatchPort {
 public:
  struct Spec {
    std::string name;
    ops::Lane lane = ops::Lane::prompt;
    int rows = 0;  // these two are the most in a batch
    int page_entries = 0;
    bool has_axes = false;
  };

  BatchPort(Loader& load, const Spec& spec);

  // The device must be done with the last batch.
  void clear();

  // `pages` go from the sequence's first position to these rows' last. With no `axes`, all of a
  // row's are its position plus `axis_offset`.
  void add(int first_position, int rows, std::span<const PageId> pages,
           std::span<const std::int32_t> axes = {}, int axis_offset = 0);

  // Adds rows that mean nothing.
  void pad(int rows);

  int rows() const { return static_cast<int>(positions_.size()); }

  // Queues the uploads.
  ops::Batch send() const;

 private:
  void add_row(int position, int segment, int axis_position);

  Device* device_;
  Spec spec_;
  std::vector<std::int32_t> positions_;
  std::vector<std::int32_t> axes_;
  std::vector<std::int32_t> row_segments_;
  std::vector<ops::Segment> segments_;
  std::vector<PageId> pages_;
  std::int32_t* sent_positions_;
  std::int32_t* sent_axes_;
  std::int32_t* sent_row_segments_;
  ops::Segment* sent_segments_;
  PageId* sent_pages_;
};

}  // namespace keel::layers
