#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/token_rule.h"

namespace keel {
class Checkpoint;
}

namespace keel::transcription {

// A frame of features is 10 ms. A step is two: one position of the encoder, or one timestamp.
inline constexpr int kFramesPerSecond = 100;
inline constexpr int kFramesPerStep = 2;

struct Language {
  std::string_view code;
  std::string_view name;
  Token token = 0;
};

// What a Whisper checkpoint says of its input and its tokens.
struct Settings {
  // Null for a language that the model lacks. `name` may be a code, and in either case.
  const Language* find_language(std::string_view name) const;

  int mel_bins = 0;
  int window_frames = 0;
  int median_width = 0;  // of the filter that smooths an alignment

  bool multilingual = false;        // if not, prompts name no language and no task
  std::vector<Language> languages;  // never empty

  Token end_of_text = 0;  // text lies below it
  Token start = 0;
  Token translate = 0;
  Token transcribe = 0;
  Token previous_text = 0;
  Token no_speech = 0;
  Token no_timestamps = 0;
  TokenRange timestamps;
  std::optional<int> latest_start;  // in steps
  std::vector<Token> banned;
  std::vector<Token> banned_first;
};

Settings read_settings(const Checkpoint& checkpoint);

}  // namespace keel::transcription
