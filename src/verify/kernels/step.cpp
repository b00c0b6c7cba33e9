#include "verify/kernels/step.h"

#include <algorithm>

namespace keel::verify {

ops::Batch make_batch(Workspace& space, const Pieces& pieces, ops::Lane lane) {
  std::vector<ops::Segment> segments;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> row_segments;
  std::vector<PageId> pages;
  int longest = 0;
  for (int sequence = 0; sequence < kSequences; ++sequence) {
    const auto [first, rows] = pieces[sequence];
    const ops::PageList list{sequence * kSequencePages, first + rows};
    // Neither slots nor pages are in the order of the rows.
    segments.push_back({static_cast<std::int32_t>(positions.size()), rows, first, list, list,
                        static_cast<SlotId>(kSequences - 1 - sequence)});
    for (int page = kSequencePages - 1; page >= 0; --page) {
      pages.push_back(static_cast<PageId>(page * kSequences + sequence));
    }
    for (int row = 0; row < rows; ++row) {
      positions.push_back(first + row);
      row_segments.push_back(sequence);
    }
    longest = std::max(longest, rows);
  }
  const int rows = static_cast<int>(positions.size());
  const bool decodes = lane == ops::Lane::decode;
  return {.rows = rows,
          .decode_rows = decodes ? rows : 0,
          .segment_count = kSequences,
          .decode_segments = decodes ? kSequences : 0,
          .longest_prompt_segment = decodes ? 0 : longest,
          .tokens = space.put(std::vector<Token>(rows)),
          .positions = space.put(positions),
          .row_segments = space.put(row_segments),
          .segments = space.put(segments),
          .pages = space.put(pages)};
}

}  // namespace keel::verify
