#include "pipeline/pictures/sizes.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "state/picture_model.h"

namespace keel::pictures {

std::optional<Size> read_size(std::string_view text) {
  if (text == "auto") return std::nullopt;
  const auto read_side = [&](std::string_view digits) {
    int side = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), side);
    if (error != std::errc() || end != digits.end() || digits.size() == text.size())
      refuse("size", "size must be auto or WIDTHxHEIGHT, such as 1024x1024");
    if (side <= 0 || side > PictureModel::kLongestSide || side % PictureModel::kTokenSide != 0) {
      refuse("size", "size has a side of {}, but each must be a multiple of {}, up to {}", side,
             PictureModel::kTokenSide, PictureModel::kLongestSide);
    }
    return side;
  };
  const Size size{read_side(text.substr(0, text.find('x'))),
                  read_side(text.substr(text.find('x') + 1))};
  if (size.pixels() > PictureModel::kMostPixels) {
    refuse("size", "size has {} pixels, but the limit is {}, as in 2048x2048", size.pixels(),
           PictureModel::kMostPixels);
  }
  return size;
}

Size with_area(Size shape, int pixels) {
  constexpr int kMultiple = 32;
  const double ratio = 1.0 * shape.width / shape.height;
  const double width = std::sqrt(pixels * ratio);
  return {static_cast<int>(std::nearbyint(width / kMultiple)) * kMultiple,
          static_cast<int>(std::nearbyint(width / ratio / kMultiple)) * kMultiple};
}

Size nearest_bucket(Size shape) {
  constexpr int kStep = 64;
  constexpr int kShortest = 512;
  const auto distance = [&](Size size) {
    return std::abs(1.0 * size.height / size.width - 1.0 * shape.height / shape.width);
  };
  Size nearest{PictureModel::kUsualPixels / kShortest, kShortest};
  for (Size size = nearest; size.width >= kShortest;) {
    if (distance(size) < distance(nearest)) nearest = size;
    if ((size.height + kStep) * size.width <= PictureModel::kUsualPixels) {
      size.height += kStep;
    } else {
      size.width -= kStep;
    }
  }
  return nearest;
}

}  // namespace keel::pictures
