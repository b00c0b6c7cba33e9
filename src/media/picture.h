#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/size.h"

namespace keel::media {

inline constexpr int kChannels = 3;

// Rows of red, green and blue bytes, with no gap between them.
struct Picture {
  static Picture blank(Size size) {
    return {size, std::vector<std::uint8_t>(size.pixels() * kChannels)};
  }

  std::size_t row_bytes() const { return static_cast<std::size_t>(size.width) * kChannels; }
  std::uint8_t* row(int y) { return rgb.data() + y * row_bytes(); }
  const std::uint8_t* row(int y) const { return rgb.data() + y * row_bytes(); }

  Size size;
  std::vector<std::uint8_t> rgb;
};

// An encoder sees (level - mean) / deviation, where levels run from 0 to 255.
struct ChannelScale {
  std::array<float, kChannels> mean;
  std::array<float, kChannels> deviation;
};

// A picture waits for its encoder as bytes, which take a quarter of the room of scaled values.
std::vector<std::byte> pack_picture(const Picture& picture, const ChannelScale& scale);

struct PackedPicture {
  ChannelScale scale;
  std::span<const std::byte> rgb;
};

PackedPicture unpack_picture(std::span<const std::byte> packed, Size size);

}  // namespace keel::media
