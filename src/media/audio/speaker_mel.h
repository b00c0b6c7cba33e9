#pragma once

#include <span>
#include <vector>

#include "media/audio/mel_bands.h"

namespace keel::media {

// The features that vocoders and speaker encoders take: the natural logarithm of the magnitude in
// mel bands.
template <int kFrameSamples, int kHop>
class SpeakerMel {
 public:
  SpeakerMel(int bins, int sample_rate)
      : bands_(make_mel_bands(bins, sample_rate, kFrameSamples)) {}

  // A frame for each whole hop.
  std::vector<float> compute(std::span<const float> samples) const;

 private:
  std::vector<MelBand> bands_;
};

}  // namespace keel::media
