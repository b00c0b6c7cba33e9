#include "media/audio/kaldi_bank.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "media/audio/spectrum.h"

namespace keel::media {
namespace {

constexpr int kPaddedFrame = 512;
constexpr double kLowestHertz = 20;
constexpr double kHighestHertz = 8000;
constexpr float kEmphasis = 0.97F;

double kaldi_mel_of(double hertz) { return 1127 * std::log1p(hertz / 700); }

}  // namespace

// Its triangles are straight on the mel scale, and all as high.
KaldiBank::KaldiBank(int bins) : bands_(bins) {
  const double lowest = kaldi_mel_of(kLowestHertz);
  const double spacing = (kaldi_mel_of(kHighestHertz) - lowest) / (bins + 1);
  for (int line = 0; line < kPaddedFrame / 2; ++line) {
    const double place = (kaldi_mel_of(2 * kHighestHertz * line / kPaddedFrame) - lowest) / spacing;
    for (int bin = 0; bin < bins; ++bin) {
      const double height = 1 - std::abs(place - (bin + 1));
      if (height <= 0) continue;
      if (bands_[bin].weights.empty()) bands_[bin].first = line;
      bands_[bin].weights.push_back(static_cast<float>(height));
    }
  }
  for (int i = 0; i < kFrameSamples; ++i) {
    const double hann = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / (kFrameSamples - 1));
    window_.push_back(static_cast<float>(std::pow(hann, 0.85)));
  }
}

void KaldiBank::prepare(const float* frame, float* prepared) const {
  const float mean = std::reduce(frame, frame + kFrameSamples) / kFrameSamples;
  for (int i = 0; i < kFrameSamples; ++i)
    prepared[i] = (frame[i] - mean - kEmphasis * (frame[std::max(i - 1, 0)] - mean)) * window_[i];
}

std::vector<float> KaldiBank::compute(std::span<const float> samples) const {
  using spectrum::kGroup;
  using spectrum::kLanes;
  require(samples.size() >= kFrameSamples, "{} samples are too few for a frame", samples.size());
  const int frames = 1 + (static_cast<int>(samples.size()) - kFrameSamples) / kHop;
  const std::size_t bins = bands_.size();
  std::vector<float> features(frames * bins);
  std::vector<float> group(kGroup * kPaddedFrame);
  std::vector<double> sums(bins);
  for (int first = 0; first < frames; first += kGroup) {
    const int count = std::min(kGroup, frames - first);
    for (int i = 0; i < count; ++i) prepare(&samples[(first + i) * kHop], &group[i * kPaddedFrame]);
    const auto powers = spectrum::power_spectra<kPaddedFrame, kPaddedFrame, true>(group.data());
    for (std::size_t bin = 0; bin < bins; ++bin) {
      const spectrum::Lanes halves[] = {bands_[bin].weigh(powers[0].data()),
                                        bands_[bin].weigh(powers[1].data())};
      for (int i = 0; i < count; ++i) {
        sums[bin] += features[(first + i) * bins + bin] = std::log(
            std::max(+halves[i / kLanes][i % kLanes], std::numeric_limits<float>::epsilon()));
      }
    }
  }
  for (std::size_t i = 0; i < features.size(); ++i)
    features[i] -= static_cast<float>(sums[i % bins] / frames);
  return features;
}

}  // namespace keel::media
