#pragma once

#include <cstddef>
#include <functional>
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
    tokens,   // of a passage, as Info::word gives them
    // Of the user's turns of a chat, which are `rows_before`, and then of the assistant's turn, in
    // several packets. A row of a picture or a sound is kMediaRow, and has values.
    reply,
  };

  static constexpr Token kMediaRow = -1;
  static constexpr double kShortestClip = 0.5;  // these two are in seconds
  static constexpr double kLongestClip = 30;

  // What a request asks of one passage. An empty text asks for nothing.
  struct Wording {
    std::string passage;
    std::string instructions;
    std::string language;
    std::string clip_text;
    bool has_clip = false;
    std::function<std::vector<Token>(const std::string&)> encode;

    void append(std::vector<Token>& tokens, const std::string& text) const {
      for (const Token token : encode(text)) tokens.push_back(token);
    }
  };

  struct Info {
    int sample_rate = 0;
    int vocabulary = 0;
    int voices = 1;
    Input input = Input::symbols;
    std::vector<std::string> voice_names;  // if the model knows them
    std::vector<std::string> languages;
    bool takes_instructions = false;
    bool takes_clips = false;  // at the sample rate
    bool takes_clip_text = false;
    bool needs_clip = false;
    bool takes_any_language = false;
    std::size_t passage_bytes =
        600;  // about 40 s; more would hold more cache, and go astray sooner
    // Sets the codes, with a kMediaRow where the clip's belong, and the most frames.
    std::function<Packet(const Wording&)> word;
  };

  virtual ~SpeechModel() = default;

  virtual Info info() const = 0;
  virtual std::vector<Stage*> stages() = 0;
};

}  // namespace keel
