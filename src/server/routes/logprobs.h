#pragma once

#include <span>

#include "server/json/writer.h"
#include "server/text/text_request.h"
#include "text/tokenizer.h"

namespace keel {

// Writes logprobs in the three shapes that clients know. `top` bounds the alternatives.
class LogprobWriter {
 public:
  // With `as_ids` a token is spelt "token_id:N".
  LogprobWriter(const Tokenizer& tokenizer, bool as_ids) : tokenizer_(tokenizer), as_ids_(as_ids) {}

  void write_legacy(JsonWriter& json, std::span<const ScoredToken> tokens, int top) const;
  void write_chat(JsonWriter& json, std::span<const ScoredToken> tokens) const;
  // vLLM's `prompt_logprobs`. `scores` start at the prompt's second token.
  void write_prompt(JsonWriter& json, std::span<const Token> prompt,
                    std::span<const Logprobs> scores, int top) const;

 private:
  std::string spell(Token token) const;
  void write_alternatives(JsonWriter& json, const ScoredToken& scored, int top) const;
  void write_chat_fields(JsonWriter& json, ops::TokenScore score) const;

  const Tokenizer& tokenizer_;
  bool as_ids_;
};

}  // namespace keel
