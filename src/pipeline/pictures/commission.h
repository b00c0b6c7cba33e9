#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/size.h"

namespace keel::pictures {

inline constexpr int kMostSteps = 200;
inline constexpr int kMostPictures = 10;
inline constexpr int kMostPreviews = 3;
inline constexpr double kStrongestGuidance = 20;
inline constexpr std::size_t kLargestFile = 50'000'000;

// A request for pictures. What is left empty is as the model is used to.
struct Commission {
  std::string prompt;
  std::optional<std::string> negative_prompt;
  std::vector<std::string> references;  // the files of pictures to start from
  std::optional<Size> size;
  std::optional<int> steps;
  std::optional<float> guidance;
  std::uint64_t seed = 0;
  int count = 1;
  int previews = 0;  // of each
};

}  // namespace keel::pictures
