#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace keel::speech {

inline constexpr char kDefaultVoice[] = "default";
inline constexpr std::size_t kLongestInput = 32768;  // in bytes
inline constexpr double kSlowest = 0.25;
inline constexpr double kFastest = 4;

struct Utterance {
  std::string input;
  std::string voice = kDefaultVoice;
  float speed = 1;
  std::uint64_t seed = 0;
};

}  // namespace keel::speech
