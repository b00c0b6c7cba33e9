#include "ops/keep.h"

#include <cstring>

namespace keel::ops {

void Keep::twin_row(const Spec&, const Args& args, int row) {
  if (args.batch.row_segments[row] == kPaddingRow) return;
  const Segment& segment = args.batch.segments[args.batch.row_segments[row]];
  const int position = args.batch.positions[row];
  for (const RecentRows& ring : args.rings) {
    if (row + ring.size < segment.first_row + segment.rows) continue;
    std::memcpy(ring.kept(segment, position), ring.at(segment, position), ring.row_bytes());
  }
}

}  // namespace keel::ops
