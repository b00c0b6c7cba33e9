#pragma once

#include <span>
#include <vector>

#include "media/audio/mel_bands.h"

namespace keel::media {

// Kaldi's filter bank features with its usual settings and no dither, of 16 kHz sound.
class KaldiBank {
 public:
  static constexpr int kFrameSamples = 400;
  static constexpr int kHop = 160;

  explicit KaldiBank(int bins);

  // A row for each frame that lies wholly within the samples, less the mean of all rows.
  std::vector<float> compute(std::span<const float> samples) const;

 private:
  void prepare(const float* frame, float* prepared) const;

  std::vector<MelBand> bands_;
  std::vector<float> window_;
};

}  // namespace keel::media
