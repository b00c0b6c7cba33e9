#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "media/orientation.h"

namespace keel::media {

struct Header {
  Size size;  // as stored
  Orientation orientation;
};

struct Format {
  Header (*read_header)(std::string_view file);
  Picture (*decode)(std::string_view file);  // as stored
  std::string (*encode)(const Picture& picture, int quality);
};

extern const Format jpeg_format;
extern const Format png_format;
extern const Format webp_format;

// What a library gives: three bytes a pixel, or four with alpha or black.
struct Raster {
  Raster(Size extent, int count) : size(extent), channels(count), bytes(extent.pixels() * count) {}

  std::uint8_t* row(std::size_t y) { return bytes.data() + y * size.width * channels; }

  // Folds a fourth channel away: a level becomes `mix(level, fourth)`.
  template <class Mix>
  Picture flatten(Mix mix) && {
    if (channels > kChannels) {
      std::uint8_t* to = bytes.data();
      for (const std::uint8_t *from = to, *end = to + bytes.size(); from != end; from += 4) {
        for (int channel = 0; channel < kChannels; ++channel) *to++ = mix(from[channel], from[3]);
      }
      bytes.resize(size.pixels() * kChannels);
    }
    return {size, std::move(bytes)};
  }

  Size size;
  int channels;
  std::vector<std::uint8_t> bytes;
};

// The product of two levels, where 255 stands for 1.
inline constexpr auto multiply = [](int a, int b) { return (a * b + 127) / 255; };
inline constexpr auto on_white = [](int level, int alpha) {
  return multiply(level, alpha) + 255 - alpha;
};

}  // namespace keel::media
