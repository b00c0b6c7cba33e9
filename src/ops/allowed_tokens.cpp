#include "ops/allowed_tokens.h"

#include <algorithm>
#include <cmath>

namespace keel::ops {
namespace {

bool high_prevails(const AllowedTokens& allowed, const float* scores, int vocabulary) {
  double best_low = -INFINITY;
  for (Token token = 0; token < vocabulary; ++token) {
    if (!allowed.low.has(token)) continue;
    if (std::isnan(scores[token])) return false;
    best_low = std::max<double>(best_low, scores[token]);
  }
  double high = 0;
  for (Token token = 0; token < vocabulary; ++token) {
    if (allowed.high.has(token)) high += std::exp(scores[token] - best_low);
  }
  return high > 1;
}

}  // namespace

void keep_allowed(const AllowedTokens& allowed, float* scores, int vocabulary) {
  const bool keeps_low = !allowed.high_may_prevail || !high_prevails(allowed, scores, vocabulary);
  for (Token token = 0; token < vocabulary; ++token) {
    const bool kept = allowed.high.has(token) || (keeps_low && allowed.low.has(token));
    if (!kept) scores[token] = -INFINITY;
  }
}

}  // namespace keel::ops
