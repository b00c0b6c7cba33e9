#include "ops/relative_attention.h"

#include <fmt/core.h>

#include <algorithm>

namespace keel::ops {

std::string RelativeAttention::describe(const Spec& spec) {
  return fmt::format("{}x{}, window {}", spec.heads, spec.head_size, spec.window);
}

void RelativeAttention::twin_row(const Spec& spec, const Args& args, int row) {
  const int first = args.spans[row].first;
  const int end = args.spans[row].end;
  const int size = spec.head_size;
  float weights[kMostRows];
  for (int head = 0; head < spec.heads; ++head) {
    float largest = -INFINITY;
    for (int other = first; other < end; ++other)
      largest = std::max(largest, weights[other - first] = score(spec, args, row, head, other));
    float total = 0;
    for (int i = 0; i < end - first; ++i) total += weights[i] = std::exp(weights[i] - largest);
    float* sums = args.output.row<float>(row) + head * size;
    std::fill_n(sums, size, 0);
    for (int other = first; other < end; ++other) {
      const auto add = [&, weight = weights[other - first] / total](const float* values) {
        for (int i = 0; i < size; ++i) sums[i] += weight * values[i];
      };
      add(args.projected.row<float>(other) + 2 * spec.columns() + head * size);
      if (const int near = near_place(spec, other - row); near >= 0) add(args.near_values + near);
    }
  }
}

}  // namespace keel::ops
