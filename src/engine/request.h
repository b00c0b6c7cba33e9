#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "engine/token_matcher.h"
#include "engine/token_rule.h"
#include "ops/score.h"
#include "state/media.h"
#include "state/source.h"

namespace keel {

struct SamplingParams {
  float temperature = 1;  // 0 is greedy
  float top_p = 1;
  float min_p = 0;
  int top_k = 0;               // 0 keeps all
  float presence_penalty = 0;  // this and the next count generated tokens
  float frequency_penalty = 0;
  float repetition_penalty = 1;  // this one counts the prompt's too
  std::vector<std::pair<Token, float>> logit_bias;
  std::uint64_t seed = 0;
};

// A hypothesis scores the sum of its adjusted logprobs, over its length to the `length_penalty`.
struct BeamParams {
  // When to stop, once as many hypotheses have ended as there are beams.
  enum class EarlyStopping {
    when_enough,    // at once
    when_unlikely,  // when no beam would beat the worst of them if it ended now
    never,          // when none could at any length
  };

  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_unlikely;
};

inline constexpr double kMaxLengthPenalty = 5;  // either way, so that its powers fit a float
inline constexpr int kMaxChoices = 1024;

enum class Finish { stop_token, length };

// What the engine is asked, in tokens: text is the caller's business.
struct Request {
  std::vector<Token> prompt;
  SamplingParams sampling;
  int choices = 1;
  int max_tokens = 0;  // 0 only scores the prompt
  int min_tokens = 0;  // stop tokens are banned until this many are out
  std::vector<Token> stop_tokens;
  std::optional<int> logprobs;  // how many alternatives to give beside each token
  std::optional<int> prompt_logprobs;
  std::string cache_salt;
  AdapterId adapter = AdapterId::none;
  int priority = 0;          // lower goes first
  std::vector<Media> media;  // in the prompt's order
  // Makes the choices the result of a search with as many beams, best first. They come when it has
  // ended. Of `sampling`, only the bias and the penalties apply, and they apply to logprobs.
  // If the bans leave too few hypotheses, the last is given again.
  std::optional<BeamParams> beams;
  std::optional<Source> source;  // for an encoder-decoder, whose decoder takes the prompt

  std::vector<Token> banned_tokens;
  std::vector<Token> banned_first_tokens;  // as the first that is generated
  // These are taken whatever is banned, and cost a beam nothing. If one token is both the first
  // and the last, it is the last.
  std::optional<Token> forced_first_token;
  std::optional<Token> forced_last_token;  // as the one that reaches max_tokens
  int no_repeat_ngram = 0;                 // no run of this many comes twice, the prompt included
  std::shared_ptr<const TokenRule> rule;
  std::shared_ptr<const TokenMatcher> matcher;  // at a grammar's start; not for beams

  bool align = false;       // asks for PromptDone::alignment
  bool hands_over = false;  // asks for PromptDone::media_rows

  std::optional<Token> forced_after(int generated) const {
    if (forced_last_token && generated + 1 == max_tokens) return forced_last_token;
    return generated == 0 ? forced_first_token : std::nullopt;
  }

  // `generated` includes this token.
  std::optional<Finish> finish_after(Token token, int generated) const {
    if (std::ranges::count(stop_tokens, token) > 0) return Finish::stop_token;
    if (generated == max_tokens) return Finish::length;
    return std::nullopt;
  }
};

struct Logprobs {
  float logprob = 0;
  int rank = 0;  // stays 0 for the tokens of a beam search
  std::vector<ops::TokenScore> top;
};

// The first event of a request that does not fail.
struct PromptDone {
  int cached_tokens = 0;
  std::vector<Logprobs> logprobs;  // if asked for: one for each prompt token but the first
  // If asked for: attention weights by prompt position, alignment head and position in the source.
  std::vector<float> alignment;
  double queued_seconds = 0;      // from its submission to its first step
  std::vector<float> media_rows;  // if asked for: as they leave DecoderInfo::handed_layer
};

struct TokenDone {
  int choice = 0;
  Token token = 0;
  std::optional<Logprobs> logprobs;
  std::optional<Finish> finish;  // set on the choice's last token
};

// Receives a request's events on the engine's thread, so it must only hand them on, and not throw.
class RequestSink {
 public:
  virtual ~RequestSink() = default;
  virtual void on_prompt(PromptDone event) = 0;
  virtual void on_token(TokenDone event) = 0;
  // Ends every choice that is still open.
  virtual void on_failure(const std::string& message) = 0;
};

enum class RequestId : std::uint64_t {};

}  // namespace keel
