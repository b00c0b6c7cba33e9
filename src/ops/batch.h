#pragma once

#include <cstdint>

#include "base/ids.h"

namespace keel::ops {

// A backend may give prompt rows and generated rows different kernels. A row's lane follows from
// what its token is, never from how many rows travel with it.
enum class Lane { decode, prompt };

inline constexpr int kPageTokens = 16;
inline constexpr std::int32_t kPaddingRow = -1;

// A run of entries in Batch::pages: entry `first + i` holds positions from i * kPageTokens.
// Pages that lie wholly behind every window are PageId::none.
struct PageList {
  std::int32_t first = 0;
  std::int32_t tokens = 0;  // those cached and those of this step
};

// Consecutive rows of one sequence, in one lane, at consecutive positions.
struct Segment {
  std::int32_t first_row = 0;
  std::int32_t rows = 0;
  std::int32_t first_position = 0;
  PageList own;      // the sequence itself, up to this segment's last row
  PageList encoder;  // what cross-attention reads
  SlotId slot = SlotId::none;
};

// One step's flat rows. Arrays are in device memory. Decode-lane rows and segments come first.
// A recorded graph fixes the counts, so it may end with padding rows, which have token 0 and
// position 0, and decode-lane kernels reach segments only through `row_segments`.
struct Batch {
  int rows = 0;
  int decode_rows = 0;
  int segment_count = 0;
  int decode_segments = 0;
  int longest_prompt_segment = 0;  // in rows
  const Token* tokens = nullptr;
  const std::int32_t* positions = nullptr;
  const std::int32_t* row_segments = nullptr;  // an index into `segments`, or kPaddingRow
  const Segment* segments = nullptr;
  const PageId* pages = nullptr;
};

}  // namespace keel::ops
