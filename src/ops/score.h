#pragma once

#include <cstdint>
#include <string>

#include "base/ids.h"
#include "tensor/matrix.h"

namespace keel::ops {

inline constexpr int kMaxTopLogprobs = 20;

struct TokenScore {
  Token token;
  float logprob;
};

struct RowScores {
  float logprob;                    // of the row's target
  std::int32_t rank;                // 1 + the tokens that are more likely than the target
  TokenScore top[kMaxTopLogprobs];  // most likely first; ties go to the lowest token
};

// Log-softmax of the model's own logits, at one target token and at the most likely ones.
struct Score {
  static constexpr std::string_view kName = "score";

  struct Spec {
    int vocabulary = 0;
  };

  struct Args {
    Matrix logits;         // fp32
    const Token* targets;  // a row whose target is negative is left alone
    // How many of `top` to fill in each row, at most the vocabulary. Negative skips the row.
    const std::int32_t* top_counts;
    RowScores* scores;
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.vocabulary); }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
