#include "ops/shortlist.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

namespace keel::ops {

void Shortlist::twin(const Spec& spec, const Args& args) {
  for (int index = 0; index < args.logits.rows; ++index) {
    const ShortlistRow& row = args.rows[index];
    if (row.count == 0) continue;
    const std::span<const float> logits(args.logits.row<float>(index), spec.vocabulary);
    const double largest = *std::ranges::max_element(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - largest);
    if (std::isnan(total)) continue;

    std::vector<float> logprobs(spec.vocabulary);
    std::ranges::transform(logits, logprobs.begin(), [&](float logit) {
      return static_cast<float>(logit - largest - std::log(total));
    });
    std::vector<float> scores = logprobs;
    for (int i = 0; i < row.adjustment_count; ++i) {
      const Adjustment& adjustment = args.adjustments[row.first_adjustment + i];
      scores[adjustment.token] = adjusted_logprob(scores[adjustment.token], adjustment);
    }
    keep_allowed(row.allowed, scores.data(), spec.vocabulary);

    std::vector<Candidate> all(spec.vocabulary);
    for (Token token = 0; token < spec.vocabulary; ++token) {
      all[token] = {token, logprobs[token], scores[token]};
    }
    std::ranges::stable_sort(all, std::greater(), &Candidate::score);
    std::copy_n(all.begin(), row.count, args.candidates + row.first);
  }
}

}  // namespace keel::ops
