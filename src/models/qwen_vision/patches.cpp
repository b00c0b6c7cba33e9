#include "models/qwen_vision/patches.h"

#include <algorithm>

namespace keel::models::qwen_vision {
namespace {

using media::kChannels;

struct Neighbour {
  int index;
  float share;
};

// Linear interpolation with the ends aligned, in transformers' fp32 arithmetic.
std::array<Neighbour, 2> neighbours_of(int place, int places, int side) {
  const float at = static_cast<float>(place) * static_cast<float>(side - 1) /
                   static_cast<float>(std::max(places - 1, 1));
  const int before = static_cast<int>(at);
  const float beyond = at - static_cast<float>(before);
  return {{{before, 1 - beyond}, {std::min(before + 1, side - 1), beyond}}};
}

template <class T>
void cut(const Shape& shape, const Media& media, const std::vector<std::int32_t>& places, T* into) {
  const int side = shape.patch * shape.merge;
  const Size size{media.grid[2] * side, media.grid[1] * side};
  const auto [scale, rgb] = media::unpack_picture(*media.content, size);
  std::array<std::array<T, 256>, kChannels> scaled;
  for (int channel = 0; channel < kChannels; ++channel) {
    for (int level = 0; level < 256; ++level) {
      scaled[channel][level] = from_float<T>((static_cast<float>(level) - scale.mean[channel]) /
                                             scale.deviation[channel]);
    }
  }
  const std::size_t stride = static_cast<std::size_t>(size.width) * kChannels;
  const int area = shape.patch * shape.patch;
  for (std::size_t at = 0; at < places.size(); at += Patches::kAxes) {
    const std::byte* corner =
        &rgb[(places[at] * stride + places[at + 1] * kChannels) * shape.patch];
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int y = 0; y < shape.patch; ++y) {
        const std::byte* line = corner + y * stride + channel;
        for (int x = 0; x < shape.patch; ++x) {
          *into++ = scaled[channel][std::to_integer<int>(line[x * kChannels])];
        }
      }
      for (int frame = 1; frame < shape.frames; ++frame)
        into = std::copy_n(into - area, area, into);
    }
  }
}

}  // namespace

Patches::Patches(const Shape& shape, const Media& media, DType dtype)
    : count(media.tokens() * shape.token_patches()),
      values(size_of(dtype) * count * shape.patch_values()) {
  const auto [frames, height, width] = media.grid;
  const int side = shape.window > 0 ? shape.window : std::max(height, width);
  std::vector<int> tokens;
  token_places.resize(media.tokens());
  for (int top = 0; top < height; top += side) {
    for (int left = 0; left < width; left += side) {
      const Size window{std::min(side, width - left), std::min(side, height - top)};
      windows.push_back(window.width * window.height * shape.token_patches());
      for (int i = 0; i < window.pixels(); ++i) {
        tokens.push_back((top + i / window.width) * width + left + i % window.width);
        token_places[tokens.back()] = static_cast<int>(tokens.size()) - 1;
      }
    }
  }
  for (int patch = 0; patch < count; ++patch) {
    const int token = tokens[patch / shape.token_patches()];
    const int row = token / media.grid[2] * shape.merge + patch / shape.merge % shape.merge;
    const int column = token % media.grid[2] * shape.merge + patch % shape.merge;
    places.insert(places.end(), {row, column});
    int corner = 0;
    for (const Neighbour y : neighbours_of(row, media.grid[1] * shape.merge, shape.table_side)) {
      for (const Neighbour x :
           neighbours_of(column, media.grid[2] * shape.merge, shape.table_side)) {
        corners[corner].push_back(y.index * shape.table_side + x.index);
        shares[corner++].push_back(y.share * x.share);
      }
    }
  }
  visit(dtype, [&]<class T>(T) { cut(shape, media, places, reinterpret_cast<T*>(values.data())); });
}

}  // namespace keel::models::qwen_vision
