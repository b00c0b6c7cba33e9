#pragma once

#include <vector>

#include "engine/request.h"

namespace keel::transcription {

// All that the engine gave for one request.
struct Reply {
  struct Choice {
    std::vector<Token> tokens;  // with the stop token, if it came
    double logprob = 0;         // their sum
  };

  PromptDone prompt;
  std::vector<Choice> choices;
};

}  // namespace keel::transcription
