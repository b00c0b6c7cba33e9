#include "media/resize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace keel::media {
namespace {

// Keys' kernel, which is 0 from a distance of 2.
double cubic(double distance) {
  constexpr double kA = -0.5;
  const double x = std::abs(distance);
  if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  return x < 2 ? ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA : 0;
}

double triangle(double distance) { return std::max(1 - std::abs(distance), 0.0); }

double windowed_sinc(double distance) {
  const auto sinc = [](double x) {
    return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
  };
  return std::abs(distance) < 3 ? sinc(distance) * sinc(distance / 3) : 0;
}

struct Curve {
  double (*weight)(double distance);
  double reach;
  std::int32_t largest_weight;  // in fixed point
};

Curve curve_of(Resampling resampling) {
  constexpr auto kAny = std::numeric_limits<std::int32_t>::max();
  if (resampling == Resampling::bilinear) return {triangle, 1, kAny};
  if (resampling == Resampling::lanczos) return {windowed_sinc, 3, kAny};
  return {cubic, 2, std::numeric_limits<std::int16_t>::max()};
}

// Along one axis, each output as a sum of a run of inputs, in fixed point.
class Filter {
 public:
  struct Run {
    int first;
    std::span<const std::int32_t> weights;
  };

  // For the outputs from `skipped` on, as many as are `kept`.
  Filter(const Curve& curve, int inputs, int outputs, int skipped, int kept) {
    const double scale = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(scale, 1.0);
    std::vector<double> exact;
    for (int output = skipped; output < skipped + kept; ++output) {
      const double centre = scale * (output + 0.5);
      const int first =
          std::max(static_cast<int>(std::floor(centre - curve.reach * stretch + 0.5)), 0);
      const int end =
          std::min(static_cast<int>(std::floor(centre + curve.reach * stretch + 0.5)), inputs);
      double total = 0;
      for (int input = first; input < end; ++input) {
        total += exact.emplace_back(curve.weight((input - centre + 0.5) * (1 / stretch)));
      }
      for (double& weight : std::span(exact).last(end - first)) weight /= total;
      firsts_.push_back(first);
      starts_.push_back(exact.size());
    }
    quantize(exact, curve.largest_weight);
  }

  Run run(int output) const {
    return {firsts_[output], {&weights_[starts_[output]], starts_[output + 1] - starts_[output]}};
  }

  std::uint8_t level(std::int32_t sum) const {
    return std::clamp((sum + (1 << (bits_ - 1))) >> bits_, 0, 255);
  }

 private:
  // As many bits as the largest weight allows, and as leave room for the sum.
  void quantize(const std::vector<double>& exact, std::int32_t most) {
    constexpr int kMostBits = 22;
    const double largest = std::ranges::max(exact);
    while (bits_ < kMostBits && std::lround(std::ldexp(largest, bits_ + 1)) <= most) {
      ++bits_;
    }
    for (const double weight : exact) weights_.push_back(std::lround(std::ldexp(weight, bits_)));
  }

  std::vector<int> firsts_;
  std::vector<std::size_t> starts_{0};
  std::vector<std::int32_t> weights_;
  int bits_ = 1;
};

Picture resize_across(const Picture& picture, const Filter& filter, int width) {
  Picture result = Picture::blank({width, picture.size.height});
  for (int y = 0; y < picture.size.height; ++y) {
    std::uint8_t* to = result.row(y);
    for (int x = 0; x < width; ++x) {
      const auto [first, weights] = filter.run(x);
      const std::uint8_t* from = picture.row(y) + first * kChannels;
      std::array<std::int32_t, kChannels> sums{};
      for (const std::int32_t weight : weights) {
        for (std::int32_t& sum : sums) sum += weight * *from++;
      }
      for (const std::int32_t sum : sums) *to++ = filter.level(sum);
    }
  }
  return result;
}

Picture resize_down(const Picture& picture, const Filter& filter, int height) {
  Picture result = Picture::blank({picture.size.width, height});
  std::vector<std::int32_t> sums(picture.row_bytes());
  for (int y = 0; y < height; ++y) {
    auto [input, weights] = filter.run(y);
    std::ranges::fill(sums, 0);
    for (const std::int32_t weight : weights) {
      const std::uint8_t* from = picture.row(input++);
      for (std::int32_t& sum : sums) sum += weight * *from++;
    }
    std::ranges::transform(sums, result.row(y),
                           [&](std::int32_t sum) { return filter.level(sum); });
  }
  return result;
}

Picture middle_of(Picture picture, Size scaled, Size kept, Resampling resampling) {
  const auto filter = [&](int Size::* side) {
    return Filter(curve_of(resampling), picture.size.*side, scaled.*side,
                  (scaled.*side - kept.*side) / 2, kept.*side);
  };
  if (picture.size.width != scaled.width || scaled.width != kept.width)
    picture = resize_across(picture, filter(&Size::width), kept.width);
  if (picture.size.height != scaled.height || scaled.height != kept.height)
    picture = resize_down(picture, filter(&Size::height), kept.height);
  return picture;
}

}  // namespace

Picture resize(Picture picture, Size size, Resampling resampling) {
  return middle_of(std::move(picture), size, size, resampling);
}

Picture resize_and_crop(Picture picture, Size size, Resampling resampling) {
  const auto [width, height] = picture.size;
  const double scale = std::max(1.0 * size.width / width, 1.0 * size.height / height);
  const Size scaled{static_cast<int>(std::ceil(width * scale)),
                    static_cast<int>(std::ceil(height * scale))};
  return middle_of(std::move(picture), scaled, size, resampling);
}

}  // namespace keel::media
