#pragma once

#include <cstdint>

namespace keel {

// Of a picture, in pixels or in larger squares.
struct Size {
  int width = 0;
  int height = 0;

  std::int64_t pixels() const { return std::int64_t{width} * height; }
  Size over(int side) const { return {width / side, height / side}; }
  bool operator==(const Size&) const = default;
};

}  // namespace keel
