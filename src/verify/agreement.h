#pragma once

#include <string>

#include "verify/answer.h"
#include "verify/finding.h"

namespace keel::verify {

// The most that rounding is taken to move a logprob, and so the widest gap that is still a tie.
inline constexpr double kRoundingMargin = 0.5;

enum class Standard {
  bits,    // the same text, tokens and logprobs
  margin,  // logprobs within the margin, until the answers part at a tie
};

// Judges pairs of answers to the same request.
class Agreement {
 public:
  explicit Agreement(Standard standard) : standard_(standard) {}

  // `which` names the pair in a message.
  void add(const std::string& which, const Answer& reference, const Answer& answer);
  // Is a skip if answers differ and lack the logprobs to tell how much.
  Finding finding() const;

 private:
  Standard standard_;
  int pairs_ = 0;
  int differing_ = 0;
  int ungraded_ = 0;
  int faulty_ = 0;
  double widest_margin_ = 0;
  std::string first_fault_;
};

}  // namespace keel::verify
