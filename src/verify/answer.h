#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace keel::verify {

struct ScoredToken {
  std::string token;
  std::optional<double> logprob;  // none for the first of an echo, or if it was no number
  std::map<std::string, double> likeliest;

  bool operator==(const ScoredToken&) const = default;
};

// One completion.
struct Answer {
  std::string text;
  std::vector<ScoredToken> tokens;  // empty if the server gives no logprobs
  int prompt_tokens = 0;
  std::optional<int> cached_tokens;
  double seconds = 0;
};

// The text and tokens, as a choice of /v1/completions has them. The reader throws Json::exception.
Answer read_choice(const Json& choice);
Json write_choice(const Answer& answer);

// The start of a text, in quotes and on one line.
std::string excerpt(const std::string& text);

}  // namespace keel::verify
