#include "media/resize.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace keel::media {
namespace {

// Keys' kernel, which is 0 from a distance of 2.
double cubic(double distance) {
  constexpr double kA = -0.5;
  const double x = std::abs(distance);
  if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  return x < 2 ? ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA : 0;
}

// Along one axis, each output as a sum of a run of inputs, in fixed point.
class Filter {
 public:
  struct Run {
    int first;
    std::span<const std::int16_t> weights;
  };

  Filter(int inputs, int outputs) {
    const double scale = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(scale, 1.0);
    std::vector<double> exact;
    for (int output = 0; output < outputs; ++output) {
      const double centre = scale * (output + 0.5);
      const int first = std::max(static_cast<int>(std::floor(centre - 2 * stretch + 0.5)), 0);
      const int end = std::min(static_cast<int>(std::floor(centre + 2 * stretch + 0.5)), inputs);
      double total = 0;
      for (int input = first; input < end; ++input) {
        total += exact.emplace_back(cubic((input - centre + 0.5) * (1 / stretch)));
      }
      for (double& weight : std::span(exact).last(end - first)) weight /= total;
      firsts_.push_back(first);
      starts_.push_back(exact.size());
    }
    quantize(exact);
  }

  Run run(int output) const {
    return {firsts_[output], {&weights_[starts_[output]], starts_[output + 1] - starts_[output]}};
  }

  std::uint8_t level(std::int32_t sum) const {
    return std::clamp((sum + (1 << (bits_ - 1))) >> bits_, 0, 255);
  }

 private:
  // As many bits as the largest weight allows, and as leave room for the sum.
  void quantize(const std::vector<double>& exact) {
    constexpr int kMostBits = 22;
    const double largest = std::ranges::max(exact);
    while (bits_ < kMostBits && std::lround(std::ldexp(largest, bits_ + 1)) <=
                                    std::numeric_limits<std::int16_t>::max()) {
      ++bits_;
    }
    for (const double weight : exact) weights_.push_back(std::lround(std::ldexp(weight, bits_)));
  }

  std::vector<int> firsts_;
  std::vector<std::size_t> starts_{0};
  std::vector<std::int16_t> weights_;
  int bits_ = 1;
};

Picture resize_across(const Picture& picture, int width) {
  const Filter filter(picture.size.width, width);
  Picture result = Picture::blank({width, picture.size.height});
  for (int y = 0; y < picture.size.height; ++y) {
    std::uint8_t* to = result.row(y);
    for (int x = 0; x < width; ++x) {
      const auto [first, weights] = filter.run(x);
      const std::uint8_t* from = picture.row(y) + first * kChannels;
      std::array<std::int32_t, kChannels> sums{};
      for (const std::int16_t weight : weights) {
        for (std::int32_t& sum : sums) sum += weight * *from++;
      }
      for (const std::int32_t sum : sums) *to++ = filter.level(sum);
    }
  }
  return result;
}

Picture resize_down(const Picture& picture, int height) {
  const Filter filter(picture.size.height, height);
  Picture result = Picture::blank({picture.size.width, height});
  std::vector<std::int32_t> sums(picture.row_bytes());
  for (int y = 0; y < height; ++y) {
    auto [input, weights] = filter.run(y);
    std::ranges::fill(sums, 0);
    for (const std::int16_t weight : weights) {
      const std::uint8_t* from = picture.row(input++);
      for (std::int32_t& sum : sums) sum += weight * *from++;
    }
    std::ranges::transform(sums, result.row(y),
                           [&](std::int32_t sum) { return filter.level(sum); });
  }
  return result;
}

}  // namespace

Picture resize(Picture picture, Size size) {
  if (picture.size.width != size.width) picture = resize_across(picture, size.width);
  if (picture.size.height != size.height) picture = resize_down(picture, size.height);
  return picture;
}

}  // namespace keel::media
