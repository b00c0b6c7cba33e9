#include "media/processor.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "media/decode.h"
#include "media/resize.h"

namespace keel::media {
namespace {

constexpr int kMostAspect = 200;

}  // namespace

Size PictureProcessor::fit(Size original) const {
  const auto [shorter, longer] = std::minmax(original.width, original.height);
  require(longer <= std::int64_t{kMostAspect} * shorter,
          "the picture has {}x{} pixels, but one side may be at most {} times the other",
          original.width, original.height, kMostAspect);
  const auto by_side = [&](auto tokens_along) {
    return Size{static_cast<int>(tokens_along(original.width)) * token_side,
                static_cast<int>(tokens_along(original.height)) * token_side};
  };
  const auto area = static_cast<double>(original.pixels());
  const Size nearest = by_side([&](double side) { return std::nearbyint(side / token_side); });
  if (nearest.pixels() > most_pixels) {
    const double excess = std::sqrt(area / most_pixels);
    return by_side(
        [&](double side) { return std::max(std::floor(side / excess / token_side), 1.0); });
  }
  if (nearest.pixels() >= least_pixels) return nearest;
  const double lack = std::sqrt(least_pixels / area);
  return by_side([&](double side) { return std::ceil(side * lack / token_side); });
}

// fit() may pass the upper bound, when it rounds a thin picture's short side or a small one's up.
int PictureProcessor::most_tokens() const {
  const double least = static_cast<double>(least_pixels) / token_side / token_side;
  const double most = static_cast<double>(most_pixels) / token_side / token_side;
  const double thinnest = std::sqrt(most * kMostAspect);
  const double enlarged =
      (std::sqrt(least * kMostAspect) + 1) * (std::sqrt(least / kMostAspect) + 1);
  return static_cast<int>(std::max({most, thinnest, enlarged}));
}

std::vector<std::byte> PictureProcessor::prepare(std::string_view file, Size fitted) const {
  return pack_picture(resize(decode_picture(file), fitted), scale);
}

}  // namespace keel::media
