#pragma once

#include "engine/token_rule.h"

namespace keel::test {

// Of the shape of Whisper's: what it allows follows from the last token, and from how many came.
class ToyRule final : public TokenRule {
 public:
  static constexpr Token kFirstHigh = 30;
  static constexpr Token kEnd = 38;

  AllowedTokens after(std::span<const Token> generated) const override {
    if (generated.empty()) return {.high = {kFirstHigh, kFirstHigh + 3}};
    if (generated.back() >= kFirstHigh) return {.low = {1, kFirstHigh}};
    const auto rise = static_cast<Token>(generated.size() % 5);
    return {{0, kFirstHigh}, {kFirstHigh + rise, kEnd}, true};
  }
};

}  // namespace keel::test
