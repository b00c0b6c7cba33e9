#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "models/qwen_vision/shape.h"
#include "state/media.h"

namespace keel::models::qwen_vision {

// A picture as the tower reads it, in host memory. A token's patches are neighbours.
struct Patches {
  static constexpr int kAxes = 2;
  static constexpr int kCorners = 4;

  Patches(const Shape& shape, const Media& media, DType dtype);

  int count;
  std::vector<std::byte> values;     // for each patch: channel, frame, row, column
  std::vector<std::int32_t> places;  // each patch's row and column
  // With windows, so are a window's tokens. These have each window's patches, and each token's
  // place.
  std::vector<int> windows;
  std::vector<std::int32_t> token_places;
  // The table of positions is stretched over the picture, so a patch lies between four of them.
  std::array<std::vector<std::int32_t>, kCorners> corners;
  std::array<std::vector<float>, kCorners> shares;
};

}  // namespace keel::models::qwen_vision
