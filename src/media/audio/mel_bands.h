#pragma once

#include <vector>

namespace keel::media {

struct MelBand {
  int first = 0;  // of the spectrum's lines that it weighs
  std::vector<float> weights;

  template <class Value>
  Value weigh(const Value* lines) const {
    Value sum{};
    lines += first;
    for (const float weight : weights) sum += *lines++ * weight;
    return sum;
  }
};

// Slaney's triangles of equal area, up to half of the rate.
std::vector<MelBand> make_mel_bands(int bins, int sample_rate, int frame_samples);

}  // namespace keel::media
