#include "ops/unfold.h"

#include <algorithm>

namespace keel::ops {

void Unfold::twin_row(const Spec& spec, const Args& args, int row) {
  visit(args.output.dtype, [&]<class T>(T) {
    T* to = args.output.row<T>(row);
    const int channels = spec.channels;
    const float slope = spec.slope;
    for (int tap = 0; tap < spec.taps; ++tap, to += channels) {
      const float* from = source_of(spec, args, row, tap);
      if (from == nullptr) {
        std::fill_n(to, channels, T{});
        continue;
      }
      for (int i = 0; i < channels; ++i) to[i] = from_float<T>(from[i] * (from[i] < 0 ? slope : 1));
    }
    std::fill(to, args.output.row<T>(row) + args.output.columns, T{});
  });
}

}  // namespace keel::ops
