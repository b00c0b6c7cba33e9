#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/protocol.h"
#include "verify/agreement.h"
#include "verify/answer.h"

namespace keel::verify {

struct Endpoint {
  std::string url;           // with or without /v1
  std::string api_key;       // none if empty
  std::string model;         // the first that the server lists if empty
  double time_limit = 1200;  // for one request, in seconds
};

struct Question {
  std::string prompt;
  int tokens = 1;
  std::optional<int> seed;  // greedy if there is none
  std::string cache_salt;   // if empty, one that nothing has used
  bool echo = false;
};

// Asks a server's /v1/completions. A refusal or a malformed reply throws.
class Client {
 public:
  explicit Client(const Endpoint& endpoint);

  const bench::ServedModel& model() const { return model_; }
  // The most tokens in a prompt and its answer, or as good as no limit if the server names none.
  int context() const { return model_.max_model_len.value_or(1 << 30); }
  Standard standard() const { return model_.is_keel ? Standard::bits : Standard::margin; }

  Answer ask(const Question& question) const { return ask_together({&question, 1}).front(); }
  // Each is sent `interval` seconds after the one before it.
  std::vector<Answer> ask_together(std::span<const Question> questions, double interval = 0) const;
  // The server's reason, if it turns the request down as one that it does not support.
  std::optional<std::string> objection_to(const std::string& body) const;
  std::optional<std::string> objection_to_echo() const;
  // Keel echoes the prompts of every other kind of model.
  bool is_encoder_decoder() const { return model_.is_keel && objection_to_echo(); }

  // Prose of somewhat fewer than this many tokens.
  std::string prose_of(unsigned seed, int tokens) const;

  bench::Traffic traffic() const { return {root_ + "/completions", api_key_, time_limit_}; }

 private:
  std::string request_for(const Question& question) const;

  std::string root_;
  std::string api_key_;
  double time_limit_;
  bench::ServedModel model_;
  mutable std::optional<double> bytes_per_token_;
};

// A text that no earlier run has sent.
std::string nonce();

}  // namespace keel::verify
