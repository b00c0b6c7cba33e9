#include "media/audio/sinc_resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/rounding.h"

namespace keel::media {

std::vector<float> sinc_resample(std::span<const float> samples, int from_rate, int to_rate) {
  constexpr double kZeroCrossings = 6;
  constexpr double kRolloff = 0.99;
  const int step = from_rate / std::gcd(from_rate, to_rate);
  const int phases = to_rate / std::gcd(from_rate, to_rate);
  const double cutoff = kRolloff * std::min(step, phases) / step;
  const auto reach = static_cast<int>(std::ceil(kZeroCrossings / cutoff));
  std::vector<float> padded(samples.size() + 2 * (reach + step));
  std::ranges::copy(samples, padded.begin() + reach);
  std::vector<float> result(ceil_div<std::size_t>(samples.size() * phases, step));
  std::vector<float> taps(2 * reach + step);
  for (int phase = 0; phase < phases; ++phase) {
    for (int i = 0; i < std::ssize(taps); ++i) {
      const double distance = cutoff * (i - reach - 1.0 * phase * step / phases);
      const double angle = std::numbers::pi * std::clamp(distance, -kZeroCrossings, kZeroCrossings);
      const double fade = std::cos(angle / (2 * kZeroCrossings));
      taps[i] =
          static_cast<float>(cutoff * fade * fade * (angle == 0 ? 1 : std::sin(angle) / angle));
    }
    for (std::size_t at = phase; at < result.size(); at += phases)
      result[at] = std::inner_product(taps.begin(), taps.end(), &padded[at / phases * step], 0.0F);
  }
  return result;
}

}  // namespace keel::media
