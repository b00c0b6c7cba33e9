#include "ops/score_route.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace keel::ops {

std::string ScoreRoute::describe(const Spec& spec) {
  return fmt::format("{} of {}{}", spec.top_k, spec.experts, spec.by_token ? " by token" : "");
}

void ScoreRoute::twin_row(const Spec& spec, const Args& args, int row) {
  Choice* choices = args.choices + std::ptrdiff_t{row} * spec.top_k;
  std::fill_n(choices, spec.top_k, Choice{kNoExpert, 0});
  if (args.batch.row_segments[row] == kPaddingRow) return;
  std::vector<float> scores(spec.experts);
  std::transform(args.logits.row<float>(row), args.logits.row<float>(row) + spec.experts,
                 scores.begin(), score_of);
  std::vector<std::int32_t> order(spec.experts);
  if (!spec.by_token) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + spec.top_k, {}, [&](int expert) {
      const float biased = scores[expert] + args.bias[expert];
      return std::pair(std::isnan(biased) ? -INFINITY : -biased, expert);
    });
  }
  const std::int32_t* chosen = spec.by_token ? listed_for(spec, args, row) : order.data();
  for (int place = 0; place < spec.top_k; ++place)
    choices[place] = choice_at(spec, scores.data(), chosen, place);
}

}  // namespace keel::ops
