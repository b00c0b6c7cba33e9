#pragma once

#include <vector>

#include "engine/request.h"

namespace keel::transcription {

// All that the engine gave for one request.
struct Reply {
  struct Choice {
    std::vector<Token> tokens;  // with the stop token, if it came
    std::vector<float> logprobs;
  };

  PromptDone prompt;
  std::vector<Choice> choices;
};

}  // namespace keel::transcription
