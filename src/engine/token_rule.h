#pragma once

#include <span>

#include "base/ids.h"

namespace keel {

struct TokenRange {
  Token first = 0;
  Token end = 0;
};

// The tokens that may come next, if no ban says otherwise. `low` lies below `high`; one may be empty.
struct AllowedTokens {
  TokenRange low;
  TokenRange high;
  // Rules `low` out if the tokens of `high` together are likelier than any one of its own.
  bool high_may_prevail = false;
};

// Narrows each draw by the tokens before it. It is called on the engine's thread.
class TokenRule {
 public:
  virtual ~TokenRule() = default;
  virtual AllowedTokens after(std::span<const Token> generated) const = 0;
};

}  // namespace keel
