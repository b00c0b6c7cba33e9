#include "media/audio/log_mel.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "media/audio/spectrum.h"

namespace keel::media {
namespace {

using spectrum::kGroup;
using spectrum::kLanes;

constexpr int kSize = LogMel::kFrameSamples;
constexpr float kLeastPower = 1e-10F;
constexpr float kDecadesKept = 8;

// Frames are centred on their hop, so both ends are mirrored. There is room for a whole last group.
std::vector<float> pad(std::span<const float> samples, int length) {
  constexpr int kHalf = kSize / 2;
  std::vector<float> padded(length + kSize + kGroup * LogMel::kHop);
  std::ranges::copy(samples, padded.begin() + kHalf);
  const int last = kHalf + length - 1;
  for (int i = 1; i <= kHalf; ++i) {
    padded[kHalf - i] = padded[kHalf + i];
    padded[last + i] = padded[last - i];
  }
  return padded;
}

}  // namespace

LogMel::LogMel(int bins) : bands_(make_mel_bands(bins, kSampleRate, kSize)) {}

void LogMel::compute(std::span<const float> samples, std::span<float> features) const {
  const int frames = static_cast<int>(features.size()) / bins();
  require(frames >= 2 && std::ssize(samples) < (frames + 1) * kHop,
          "{} samples do not fit {} frames", samples.size(), frames);
  const std::vector<float> padded =
      pad(samples, std::max(frames * kHop, static_cast<int>(samples.size())));
  const int sounding = std::min(frames, (static_cast<int>(samples.size()) + kSize) / kHop + 1);

  std::ranges::fill(features, std::log10(kLeastPower));
  for (int first = 0; first < sounding; first += kGroup) {
    int frame = first;
    for (const auto& powers : spectrum::power_spectra<kSize, kHop>(&padded[first * kHop])) {
      for (int bin = 0; bin < bins(); ++bin) {
        const spectrum::Lanes sum = bands_[bin].weigh(powers.data());
        for (int lane = 0; lane < std::min(kLanes, sounding - frame); ++lane) {
          features[(frame + lane) * bins() + bin] = std::log10(std::max(+sum[lane], kLeastPower));
        }
      }
      frame += kLanes;
    }
  }
  const float floor = std::ranges::max(features) - kDecadesKept;
  for (float& value : features) value = (std::max(value, floor) + 4) / 4;
}

}  // namespace keel::media
