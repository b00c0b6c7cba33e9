#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace keel::speech {

inline constexpr char kDefaultVoice[] = "default";
inline constexpr std::size_t kLongestInput = 32768;  // in bytes
inline constexpr std::size_t kLongestNote = 4096;    // instructions, or a clip's text
inline constexpr double kSlowest = 0.25;
inline constexpr double kFastest = 4;

struct Utterance {
  std::string input;
  std::string voice = kDefaultVoice;
  float speed = 1;
  std::uint64_t seed = 0;
  // The rest are for models that draw frames one by one. An empty text asks for nothing.
  std::string instructions;
  std::string language;
  std::optional<std::string> clip;  // an audio file, whose voice is to be imitated
  std::string clip_text;
  std::optional<int> most_frames;
  bool is_streamed = true;  // the samples are the same, but whole ones may take less work
};

}  // namespace keel::speech
