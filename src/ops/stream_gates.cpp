#include "ops/stream_gates.h"

#include <fmt/core.h>

namespace keel::ops {

std::string StreamGates::describe(const Spec& spec) {
  return fmt::format("{} {}{}", spec.streams,
                     spec.rank > 0 ? fmt::format("of rank {}", spec.rank) : "mixed",
                     spec.writes ? "" : " (read)");
}

void StreamGates::twin_row(const Spec& spec, const Args& args, int row) {
  const float* logits = args.logits.row<float>(row);
  for (int i = 0; i < spec.rank; ++i)
    set(args.inner, row, i, logits[i] / (1 + std::exp(-logits[i])));
  float for_weights[kMostWeights] = {};
  for (int i = 0; i < spec.logits() - spec.rank; ++i) for_weights[i] = logit_of(spec, args, row, i);
  args.weights[row] = weigh(spec, for_weights, [](float value) { return 1 / value; });
}

}  // namespace keel::ops
