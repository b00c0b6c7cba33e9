#include "server/routes/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "text/tokenizer/unicode.h"

namespace keel {
namespace {

// JSON has no infinity, and this is what OpenAI writes for an impossible token.
double finite(float logprob) { return std::isfinite(logprob) ? logprob : -9999.0; }

// The `top` most likely tokens, and then `token` if it is not among them.
std::vector<ops::TokenScore> candidates(Token token, const Logprobs& scores, int top) {
  std::vector<ops::TokenScore> all = scores.top;
  all.resize(std::min<std::size_t>(all.size(), top));
  if (std::ranges::count(all, token, &ops::TokenScore::token) == 0) {
    all.push_back({token, scores.logprob});
  }
  return all;
}

}  // namespace

std::string LogprobWriter::spell(Token token) const {
  if (as_ids_) return fmt::format("token_id:{}", token);
  std::string bytes = tokenizer_.bytes_of(token);
  if (tokenizer::is_utf8(bytes)) return bytes;
  // OpenAI's spelling for part of a character. Unlike U+FFFD, it tells such tokens apart.
  std::string escaped = "bytes:";
  for (const char byte : bytes) escaped += fmt::format("\\x{:02x}", std::uint8_t(byte));
  return escaped;
}

void LogprobWriter::write_legacy(JsonWriter& json, std::span<const ScoredToken> tokens,
                                 int top) const {
  json.begin_object().key("tokens").begin_list();
  for (const ScoredToken& scored : tokens) json.value(spell(scored.token));
  json.end_list().key("token_logprobs").begin_list();
  for (const ScoredToken& scored : tokens) {
    scored.logprobs ? json.value(finite(scored.logprobs->logprob)) : json.value(nullptr);
  }
  json.end_list().key("top_logprobs").begin_list();
  for (const ScoredToken& scored : tokens) write_alternatives(json, scored, top);
  json.end_list().key("text_offset").begin_list();
  for (const ScoredToken& scored : tokens) json.value(scored.offset);
  json.end_list().end_object();
}

void LogprobWriter::write_alternatives(JsonWriter& json, const ScoredToken& scored, int top) const {
  if (!scored.logprobs) {
    json.value(nullptr);
    return;
  }
  json.begin_object();
  std::vector<std::string> keys;
  for (const auto& [token, logprob] : candidates(scored.token, *scored.logprobs, top)) {
    std::string key = spell(token);
    // Two ids may be spelt alike, and then the more likely one has the key.
    if (std::ranges::count(keys, key) > 0) continue;
    json.field(key, finite(logprob));
    keys.push_back(std::move(key));
  }
  json.end_object();
}

void LogprobWriter::write_chat(JsonWriter& json, std::span<const ScoredToken> tokens) const {
  json.begin_object().key("content").begin_list();
  for (const ScoredToken& scored : tokens) {
    write_chat_fields(json.begin_object(), {scored.token, scored.logprobs->logprob});
    json.key("top_logprobs").begin_list();
    for (const ops::TokenScore& score : scored.logprobs->top) {
      write_chat_fields(json.begin_object(), score);
      json.end_object();
    }
    json.end_list().end_object();
  }
  json.end_list().field("refusal", nullptr).end_object();
}

void LogprobWriter::write_chat_fields(JsonWriter& json, ops::TokenScore score) const {
  json.field("token", spell(score.token)).field("logprob", finite(score.logprob));
  json.key("bytes").begin_list();
  for (const char byte : tokenizer_.bytes_of(score.token)) json.value(std::uint8_t(byte));
  json.end_list();
}

void LogprobWriter::write_prompt(JsonWriter& json, std::span<const Token> prompt,
                                 std::span<const Logprobs> scores, int top) const {
  json.begin_list().value(nullptr);
  for (std::size_t i = 0; i < scores.size(); ++i) {
    json.begin_object();
    int place = 0;
    for (const auto& [token, logprob] : candidates(prompt[i + 1], scores[i], top)) {
      ++place;
      json.key(std::to_string(token)).begin_object().field("logprob", finite(logprob));
      json.field("rank", token == prompt[i + 1] ? scores[i].rank : place);
      json.field("decoded_token", spell(token)).end_object();
    }
    json.end_object();
  }
  json.end_list();
}

}  // namespace keel
