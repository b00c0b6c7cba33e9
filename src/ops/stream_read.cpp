#include "ops/stream_read.h"

#include <cmath>

namespace keel::ops {

void StreamRead::twin_row(const Spec& spec, const Args& args, int row) {
  const auto [count, hidden] = spec.streams;
  for (int i = 0; i < hidden; ++i) {
    float sum = 0;
    for (int s = 0; s < count; ++s) {
      const float weight = spec.gated ? 1 / (1 + std::exp(-get(args.gates, row, s * hidden + i)))
                                      : args.weights[row].read[s];
      sum += weight * get(args.streams, row, s * hidden + i);
    }
    set(args.output, row, i, sum);
    args.cleared.row<float>(row)[i] = 0;
  }
}

}  // namespace keel::ops
