#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

#include "media/audio/reader.h"

namespace keel::transcription {

inline constexpr int kRate = 16'000;

struct Burst {
  double start = 0;  // seconds
  double end = 0;
  float level = 0.1F;
};

// Tones that stand for speech, over noise.
inline std::vector<float> sound(double seconds, const std::vector<Burst>& bursts, float noise = 0) {
  std::vector<float> samples(std::lround(seconds * kRate));
  std::minstd_rand random;
  for (float& sample : samples) sample = std::uniform_real_distribution(-noise, noise)(random);
  for (const Burst& burst : bursts) {
    for (long i = std::lround(burst.start * kRate); i < std::lround(burst.end * kRate); ++i) {
      samples.at(i) += i % 16 < 8 ? burst.level : -burst.level;
    }
  }
  return samples;
}

class HeldAudio final : public media::AudioReader {
 public:
  explicit HeldAudio(std::span<const float> samples) : left(samples) {}

  std::optional<double> expected_duration() const override { return std::nullopt; }

  std::size_t read(std::span<float> into) override {
    const std::size_t count = std::min(into.size(), left.size());
    std::ranges::copy(left.first(count), into.begin());
    left = left.subspan(count);
    return count;
  }

  std::span<const float> left;
};

}  // namespace keel::transcription
