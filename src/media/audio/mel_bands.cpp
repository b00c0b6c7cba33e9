#include "media/audio/mel_bands.h"

#include <algorithm>
#include <cmath>

namespace keel::media {
namespace {

// Slaney's scale: linear up to 15 mel, which is 1 kHz, and then 27 mel to a factor of 6.4.
double hertz_of(double mel) {
  return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

}  // namespace

std::vector<MelBand> make_mel_bands(int bins, int sample_rate, int frame_samples) {
  std::vector<MelBand> bands(bins);
  const double top = 15 + 27 * std::log(sample_rate / 2000.0) / std::log(6.4);
  const auto edge = [&](int index) { return hertz_of(top * index / (bins + 1)); };
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin);
    const double peak = edge(bin + 1);
    const double high = edge(bin + 2);
    MelBand& band = bands[bin];
    for (int line = 0; line <= frame_samples / 2; ++line) {
      const double hertz = 1.0 * line * sample_rate / frame_samples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (band.weights.empty()) band.first = line;
      band.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
  return bands;
}

}  // namespace keel::media
