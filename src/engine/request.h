#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "ops/score.h"
#include "state/media.h"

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

inline constexpr int kMaxChoices = 1024;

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
  int priority = 0;  // lower goes first
  // Room for an encoder's output, which the model fills in the step that holds position 0.
  int encoder_tokens = 0;
  std::vector<Media> media;  // in the prompt's order
};

struct Logprobs {
  float logprob = 0;
  int rank = 0;
  std::vector<ops::TokenScore> top;
};

// The first event of a request that does not fail.
struct PromptDone {
  int cached_tokens = 0;
  std::vector<Logprobs> logprobs;  // if asked for: one for each prompt token but the first
};

enum class Finish { stop_token, length };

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
