#include "ops/shift.h"

#include <algorithm>
#include <span>

namespace keel::ops {

void Shift::twin(const Spec& spec, const Args& args) {
  for (const Segment& segment : std::span(args.batch.segments, args.batch.segment_count)) {
    for (int i = 0; i < segment.rows; ++i) {
      const Matrix kept{args.slots.at(segment.slot), DType::f32, spec.kept_rows(), spec.columns,
                        spec.columns};
      const int position = segment.first_position + i;
      const int row = segment.first_row + i;
      std::copy_n(kept.row<float>(place_in_ring(position - 1, kept.rows)), spec.columns,
                  args.output.row<float>(row));
      std::copy_n(args.input.row<float>(row), spec.columns,
                  kept.row<float>(place_in_ring(position, kept.rows)));
    }
  }
}

}  // namespace keel::ops
