#include "ops/pick_blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

namespace keel::ops {

std::string PickBlocks::describe(const Spec& spec) {
  return fmt::format("{} of {} tokens by {}x{}", spec.top, spec.blocks.ratio, spec.heads,
                     spec.key.name());
}

void PickBlocks::pick_best(std::span<const float> scores, std::int32_t* order,
                           std::span<std::int32_t> picks) {
  const auto rank = [&](int block) {
    const bool is_nan = std::isnan(scores[block]);
    return std::tuple(!is_nan, is_nan ? 0 : -scores[block], block);
  };
  std::iota(order, order + scores.size(), 0);
  std::ranges::nth_element(order, order + picks.size(), order + scores.size(), {}, rank);
  std::copy_n(order, picks.size(), picks.begin());
  std::ranges::sort(picks);
}

void PickBlocks::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.batch.rows; ++row) {
    std::vector<float> scores(spec.candidates(args.batch, row));
    if (scores.empty()) continue;
    const Segment& segment = args.batch.segments[args.batch.row_segments[row]];
    for (int block = 0; block < std::ssize(scores); ++block) {
      const std::byte* key = args.summaries.at(args.batch, segment, block);
      for (int head = 0; head < spec.heads; ++head) {
        double dot = 0;
        for (int i = 0; i < spec.key.size; ++i)
          dot += double{get(args.queries, row, head * spec.key.size + i)} * spec.key.value(key, i);
        const float weight = spec.weighted ? args.weights.row<float>(row)[head] : 1;
        scores[block] += weight * static_cast<float>(std::max(dot, 0.0));
      }
    }
    std::vector<std::int32_t> order(scores.size());
    pick_best(scores, order.data(),
              std::span(args.picks + std::ptrdiff_t{row} * spec.top, spec.top));
  }
}

}  // namespace keel::ops
