#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/allowed_tokens.h"
#include "rig.h"

namespace keel::test {

struct Logits {
  Size size;
  int vocabulary;
  int rows;
};

// Bell-shaped, from nearly flat to peaked. Every third row has only a few distinct values.
inline Table random_logits(const Logits& shape, Random& random) {
  Table logits(DType::f32, shape.rows, shape.vocabulary, shape.vocabulary % 2 == 0 ? 8 : 2);
  logits.fill([&](int row, int) {
    const float logit = (random.between(-1, 1) + random.between(-1, 1) + random.between(-1, 1)) *
                        static_cast<float>(1 + row % 4 * 2);
    return row % 3 == 2 ? std::round(logit) : logit;
  });
  return logits;
}

// Half allow everything. Ranges may be empty, or reach past the vocabulary.
inline ops::AllowedTokens random_allowed(int vocabulary, Random& random) {
  if (random.below(2) == 0) return ops::kAllTokens;
  std::array<Token, 4> bounds{};
  for (Token& bound : bounds) bound = random.below(vocabulary + 2);
  std::ranges::sort(bounds);
  // So few that they do not always prevail.
  if (random.below(2) == 0) bounds[3] = bounds[2] + 1 + vocabulary / 100;
  return {{bounds[0], bounds[1]}, {bounds[2], bounds[3]}, random.below(3) > 0};
}

}  // namespace keel::test
