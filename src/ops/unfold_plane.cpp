#include "ops/unfold_plane.h"

#include <algorithm>

namespace keel::ops {

void UnfoldPlane::twin_row(const Spec& spec, const Args& args, int row) {
  visit(args.output.dtype, [&]<class T>(T) {
    T* to = args.output.row<T>(row);
    for (int tap = 0; tap < kTaps; ++tap) {
      const float* from = source_of(spec, args, row, tap);
      to = from != nullptr ? std::transform(from, from + spec.channels, to,
                                            [](float value) { return from_float<T>(value); })
                           : std::fill_n(to, spec.channels, T{});
    }
    std::fill(to, args.output.row<T>(row) + args.output.columns, T{});
  });
}

}  // namespace keel::ops
