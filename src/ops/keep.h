#pragma once

#include <string>

#include "ops/by_rows.h"
#include "ops/slots.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Rows by position. A step's own lie in a matrix, and the latest before them in a ring in the slot.
struct RecentRows {
  Matrix fresh;  // with a row for each of the batch's
  Slots slots;
  int size = 0;  // of the ring

  KEEL_HOST_DEVICE int row_bytes() const {
    return fresh.columns * static_cast<int>(size_of(fresh.dtype));
  }

  KEEL_HOST_DEVICE std::byte* kept(const Segment& segment, int position) const {
    return slots.at(segment.slot) + std::ptrdiff_t{position % size} * row_bytes();
  }

  KEEL_HOST_DEVICE std::byte* at(const Segment& segment, int position) const {
    if (position < segment.first_position) return kept(segment, position);
    const std::size_t row = segment.first_row + position - segment.first_position;
    return static_cast<std::byte*>(fresh.data) + row * fresh.stride * size_of(fresh.dtype);
  }

  // For the twins.
  float value(const Segment& segment, int position, int column) const {
    return get({at(segment, position), fresh.dtype}, 0, column);
  }
};

// Puts each segment's last rows into their rings. It comes after all that read those. A ring that
// is longer than they look back by the drafts and one more needs no rewinding.
struct Keep : ByRows<Keep> {
  static constexpr std::string_view kName = "keep";
  static constexpr int kMostRings = 3;

  struct Spec {};

  struct Args {
    Batch batch;
    RecentRows rings[kMostRings];  // those of size 0 are left out

    int rows() const { return batch.rows; }
  };

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
