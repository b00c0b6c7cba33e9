#include "ops/score.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace keel::ops {

void Score::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.logits.rows; ++row) {
    if (args.targets[row] < 0 || args.top_counts[row] < 0) continue;
    const std::span<const float> logits(args.logits.row<float>(row), spec.vocabulary);
    const double largest = *std::ranges::max_element(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - largest);
    const auto logprob = [&](Token token) {
      return static_cast<float>(logits[token] - largest - std::log(total));
    };

    RowScores& scores = args.scores[row];
    const float target = logits[args.targets[row]];
    scores.logprob = logprob(args.targets[row]);
    scores.rank = 1 + static_cast<int>(std::ranges::count_if(
                          logits, [target](float logit) { return logit > target; }));
    std::vector<Token> order(spec.vocabulary);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Token a, Token b) { return logits[a] > logits[b]; });
    for (int i = 0; i < args.top_counts[row]; ++i) scores.top[i] = {order[i], logprob(order[i])};
  }
}

}  // namespace keel::ops
