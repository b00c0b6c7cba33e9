#include "ops/summarize.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace keel::ops {

std::string Summarize::describe(const Spec& spec) {
  const char* pooling = spec.pooling == Pooling::mean    ? "mean"
                        : spec.pooling == Pooling::gated ? "gated"
                                                         : "overlapping";
  return fmt::format("{} of {}x{}", pooling, spec.blocks.ratio, spec.recipe.format.name());
}

void Summarize::twin_row(const Spec& spec, const Args& args, int row) {
  const int last = args.batch.positions[row];
  if (args.batch.row_segments[row] == kPaddingRow || !spec.blocks.one_ends_at(last)) return;
  const Segment& segment = args.batch.segments[args.batch.row_segments[row]];
  const int block = spec.blocks.complete_at(last) - 1;
  std::vector<float> pooled(spec.recipe.format.size);
  for (int i = 0; i < std::ssize(pooled); ++i) {
    const auto gate_at = [&](int position) -> float {
      if (spec.pooling == Pooling::mean) return 0;
      const int column = spec.offset_at(block, position) + i;
      return args.inputs.value(segment, position, args.first_column + spec.columns() + column) +
             args.bias[(position - spec.blocks.first) % spec.blocks.ratio * spec.columns() +
                       column];
    };
    float largest = -INFINITY;
    for (int at = spec.earliest_for(block); at <= last; ++at)
      largest = std::max(largest, gate_at(at));
    double sum = 0;
    double total = 0;
    for (int at = spec.earliest_for(block); at <= last; ++at) {
      const double weight = std::exp(gate_at(at) - largest);
      sum += weight *
             args.inputs.value(segment, at, args.first_column + spec.offset_at(block, at) + i);
      total += weight;
    }
    pooled[i] = static_cast<float>(sum / total);
  }
  const std::byte* angles = args.angles.at(segment, spec.blocks.start_of(block));
  spec.recipe.apply(pooled, args.gain, reinterpret_cast<const float*>(angles),
                    args.summaries.at(args.batch, segment, block));
}

}  // namespace keel::ops
