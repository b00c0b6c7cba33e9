#pragma once

#include <cmath>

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

}  // namespace keel::test
