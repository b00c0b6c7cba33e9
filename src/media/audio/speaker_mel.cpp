#include "media/audio/speaker_mel.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "media/audio/spectrum.h"

namespace keel::media {

template <int kFrameSamples, int kHop>
std::vector<float> SpeakerMel<kFrameSamples, kHop>::compute(std::span<const float> samples) const {
  constexpr int kMirrored = (kFrameSamples - kHop) / 2;
  const auto count = static_cast<int>(samples.size());
  require(count > kMirrored, "{} samples are too few for a frame", count);
  std::vector<float> padded(count + 2 * kMirrored + spectrum::kGroup * kHop);
  for (int i = -kMirrored; i < count + kMirrored; ++i)
    padded[kMirrored + i] = samples[i < count ? std::abs(i) : 2 * (count - 1) - i];

  std::vector<float> features;
  std::array<float, kFrameSamples / 2 + 1> magnitudes;
  const int frames = count / kHop;
  for (int first = 0; first < frames; first += spectrum::kGroup) {
    const auto powers = spectrum::power_spectra<kFrameSamples, kHop>(&padded[first * kHop]);
    for (int i = 0; i < std::min(spectrum::kGroup, frames - first); ++i) {
      for (std::size_t line = 0; line < magnitudes.size(); ++line)
        magnitudes[line] =
            std::sqrt(powers[i / spectrum::kLanes][line][i % spectrum::kLanes] + 1e-9F);
      for (const MelBand& band : bands_)
        features.push_back(std::log(std::max(band.weigh(magnitudes.data()), 1e-5F)));
    }
  }
  return features;
}

template class SpeakerMel<1024, 256>;
template class SpeakerMel<1920, 480>;

}  // namespace keel::media
