#pragma once

#include <span>

#include "ops/allowed_tokens.h"

namespace keel {

using ops::AllowedTokens;
using ops::TokenRange;

// Narrows each draw by the tokens before it. It is called on the engine's thread.
class TokenRule {
 public:
  virtual ~TokenRule() = default;
  virtual AllowedTokens after(std::span<const Token> generated) const = 0;
};

}  // namespace keel
