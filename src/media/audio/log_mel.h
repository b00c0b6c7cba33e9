#pragma once

#include <span>
#include <vector>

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
  void compute(std::span<const float> samples, std::span<float> features) const;

 private:
  struct Band {
    int first = 0;  // of the spectrum's lines that it weighs
    std::vector<float> weights;
  };

  std::vector<Band> bands_;
};

}  // namespace keel::media
