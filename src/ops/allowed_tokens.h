#pragma once

#include <cstdint>

#include "base/ids.h"
#include "base/portable.h"

namespace keel::ops {

struct TokenRange {
  Token first = 0;
  Token end = 0;

  KEEL_HOST_DEVICE bool has(Token token) const { return token >= first && token < end; }
  KEEL_HOST_DEVICE int size() const { return end - first; }

  // Its part from `lowest` up to `limit`, which never ends before it begins.
  KEEL_HOST_DEVICE TokenRange within(Token lowest, Token limit) const {
    const Token from = first < lowest ? lowest : (first < limit ? first : limit);
    return {from, end < from ? from : (end < limit ? end : limit)};
  }
};

// The tokens that may come next, if no ban says otherwise. `low` lies below `high`. Either may be
// empty, or reach past the vocabulary.
struct AllowedTokens {
  TokenRange low;
  TokenRange high;
  // Rules `low` out if the tokens of `high` together are likelier than any one of its own, after
  // their adjustments and before any temperature.
  bool high_may_prevail = false;

  KEEL_HOST_DEVICE bool narrows(int vocabulary) const {
    return low.first > 0 || low.end < vocabulary;
  }
};

inline constexpr AllowedTokens kAllTokens{{0, INT32_MAX}};

// For the twins: sets the adjusted scores of all other tokens to -infinity.
void keep_allowed(const AllowedTokens& allowed, float* scores, int vocabulary);

}  // namespace keel::ops
