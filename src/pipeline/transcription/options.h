#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace keel::transcription {

struct Options {
  std::string language;    // a code or an English name; detected if empty
  bool translate = false;  // into English
  std::string prompt;      // every window is read as if it followed this text
  // At 0, a window whose text loops or is unlikely is tried again at rising temperatures.
  float temperature = 0;
  std::uint64_t seed = 0;
  int beams = 1;
  float length_penalty = 1;
  bool word_timestamps = false;
  // Gives each window one attempt of at most this many tokens, whatever comes of it.
  std::optional<int> max_tokens;
};

}  // namespace keel::transcription
