#pragma once

#include <optional>

#include "engine/token_rule.h"

namespace keel::transcription {

// Whisper's grammar: text lies between two timestamps, and time never runs backwards. The request
// must also ban <|notimestamps|>.
class TimestampRule final : public TokenRule {
 public:
  // Text lies below `end_of_text`. The first timestamp drawn is at most `latest_start` steps in.
  TimestampRule(Token end_of_text, TokenRange timestamps, std::optional<int> latest_start)
      : end_of_text_(end_of_text), timestamps_(timestamps), latest_start_(latest_start) {}

  AllowedTokens after(std::span<const Token> generated) const override;

 private:
  Token end_of_text_;
  TokenRange timestamps_;
  std::optional<int> latest_start_;
};

}  // namespace keel::transcription
