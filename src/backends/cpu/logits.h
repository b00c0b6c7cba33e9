#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/routines.h"
#include "ops/allowed_tokens.h"

// Passes of one thread over one row of logits.
namespace keel::cpu {

// What a logit less its logprob comes to.
inline double log_total_of(const Routines& routines, std::span<const float> logits, float largest) {
  constexpr std::size_t kPiece = 1024;
  float scores[kPiece];
  float weights[kPiece];
  double total = 0;
  for (std::size_t first = 0; first < logits.size(); first += kPiece) {
    const auto count = static_cast<int>(std::min(kPiece, logits.size() - first));
    total += routines.weigh(&logits[first], count, largest, 1, scores, weights);
  }
  return largest + std::log(total);
}

// Sets the scores of all other tokens to -infinity.
inline void keep_allowed(const Routines& routines, const ops::AllowedTokens& allowed,
                         std::span<float> scores) {
  const auto vocabulary = static_cast<int>(scores.size());
  ops::TokenRange low = allowed.low.within(0, vocabulary);
  if (low.size() == 0) low = {};
  const ops::TokenRange high = allowed.high.within(low.end, vocabulary);
  if (allowed.high_may_prevail && low.size() > 0) {
    const std::span<const float> highs = scores.subspan(high.first, high.size());
    const float best_high = routines.largest(highs.data(), high.size());
    const float best_low = routines.largest(&scores[low.first], low.size());
    if (std::isfinite(best_high) && log_total_of(routines, highs, best_high) > best_low) low = {};
  }
  const auto rule_out = [&](Token first, Token end) {
    std::ranges::fill(scores.subspan(first, end - first), -INFINITY);
  };
  rule_out(0, low.first);
  rule_out(low.end, high.first);
  rule_out(high.end, vocabulary);
}

}  // namespace keel::cpu
