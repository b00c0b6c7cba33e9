#pragma once

#include <cstdint>
#include <span>

#include "ops/sample.h"

namespace keel::models::cosyvoice {

// Repetition-aware sampling. It draws from the likeliest tokens. If that repeats a recent one, it
// draws again from all the others.
struct RepetitionDraw {
  static constexpr std::size_t kWindow = 10;

  // Unlike ops::Sample's, its top_p is a share of all tokens' weight. kNoToken if a logit is not
  // finite. `earlier` are all that were drawn.
  Token operator()(std::span<const float> logits, std::span<const Token> earlier,
                   std::uint64_t noise_key) const;

  ops::SampleRow settings;  // with no temperature it is plain greedy
};

}  // namespace keel::models::cosyvoice
