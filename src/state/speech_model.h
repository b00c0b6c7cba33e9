#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "state/stage.h"

namespace keel {

// What the operator asks of a model that keeps state for each stream.
struct SpeechLimits {
  std::optional<int> streams;
  std::optional<std::size_t> cache_bytes;
  bool graphs = true;
};

// Stages that turn packets of text into packets of samples.
class SpeechModel {
 public:
  // What a packet's codes are.
  enum class Input {
    symbols,  // of a sentence
    tokens,   // of a passage, after `rows_before` that open the assistant's turn
    // Of the user's turns of a chat, which are `rows_before`, and then of the assistant's turn, in
    // several packets. A row of a picture or a sound is kMediaRow, and has values.
    reply,
  };

  static constexpr Token kMediaRow = -1;
  static constexpr double kShortestClip = 0.5;  // these two are in seconds
  static constexpr double kLongestClip = 30;

  struct Info {
    int sample_rate = 0;
    int vocabulary = 0;
    int voices = 1;
    Input input = Input::symbols;
    std::vector<std::string> voice_names;  // if the model knows them
    std::vector<std::string> languages;
    bool takes_instructions = false;
    bool takes_clips = false;  // at the sample rate
  };

  virtual ~SpeechModel() = default;

  virtual Info info() const = 0;
  virtual std::vector<Stage*> stages() = 0;
};

}  // namespace keel
