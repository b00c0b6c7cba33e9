#pragma once

#include <cstdint>
#include <string>

#include "ops/sample.h"

namespace keel::ops {

inline constexpr int kMaxCandidates = 128;

struct Candidate {
  Token token;
  float logprob;  // the model's own, to the bit as Score gives it
  float score;    // the same, adjusted; -infinity for a token that is not allowed
};

struct ShortlistRow {
  std::int32_t first = 0;  // among the candidates
  std::int32_t count = 0;  // at most kMaxCandidates and the vocabulary; 0 skips the row
  std::int32_t first_adjustment = 0;
  std::int32_t adjustment_count = 0;  // at most one for each token
  AllowedTokens allowed = kAllTokens;
};

// Unlike a draw, this adds the offset first: transformers biases before it penalizes.
KEEL_HOST_DEVICE inline float adjusted_logprob(float logprob, const Adjustment& adjustment) {
  const float biased = logprob + adjustment.offset;
  return biased < 0 ? biased * adjustment.repetition : biased / adjustment.repetition;
}

// Lists the tokens with which a beam may go on: those of each row whose adjusted logprobs are
// highest, best first. Ties go to the lowest token. A row whose largest logit is not finite, or
// that holds NaN, is left alone.
struct Shortlist {
  static constexpr std::string_view kName = "shortlist";

  using Spec = Sample::Spec;

  struct Args {
    Matrix logits;  // fp32
    const ShortlistRow* rows;
    const Adjustment* adjustments;
    Candidate* candidates;
  };

  static std::string describe(const Spec& spec) { return Sample::describe(spec); }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
