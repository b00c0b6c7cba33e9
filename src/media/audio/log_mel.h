#pragma once

#include <span>
#include <vector>

#include "media/audio/mel_bands.h"

namespace keel::media {

// Whisper's features: the logarithm of the power in mel bands, every 10 ms of 16 kHz sound.
class LogMel {
 public:
  static constexpr int kSampleRate = 16'000;
  static constexpr int kFrameSamples = 400;
  static constexpr int kHop = 160;

  explicit LogMel(int bins);

  int bins() const { return static_cast<int>(bands_.size()); }

  // Fills `features` with frames of bins() values. Silence follows `samples` up to the last frame.
  // They may also go on for less than a hop after it.
  void compute(std::span<const float> samples, std::span<float> features) const;

 private:
  std::vector<MelBand> bands_;
};

}  // namespace keel::media
