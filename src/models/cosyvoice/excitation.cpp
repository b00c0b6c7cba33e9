#include "models/cosyvoice/excitation.h"

#include <cmath>
#include <numbers>

#include "models/cosyvoice/shape.h"
#include "ops/noise.h"

namespace keel::models::cosyvoice {
namespace {

constexpr int kHarmonics = 9;
constexpr float kAmplitude = 0.1F;
constexpr float kVoicedNoise = 0.003F;
constexpr float kLowestPitch = 10;
constexpr int kNoiseSamples = 1 << 17;

}  // namespace

Excitation::Excitation(layers::Loader& load)
    : weights_(load.read({"hift.m_source.l_linear.weight", 1, kHarmonics})),
      bias_(load.read({"hift.m_source.l_linear.bias", 1, 1, TensorRole::bias})[0]),
      noise_(kNoiseSamples) {
  for (int i = 0; i < kNoiseSamples * kHarmonics; ++i)
    noise_[i / kHarmonics] += weights_[i % kHarmonics] * ops::uniform_noise(0, i);
}

void Excitation::extend(Track& track, float hertz) const {
  track.turns_ = std::fmod(track.turns_ + 1.0 * hertz * kMelSamples / kSampleRate, 1);
  const bool is_voiced = hertz > kLowestPitch;
  double sum = 0;
  for (int i = 0; is_voiced && i < kHarmonics; ++i)
    sum += weights_[i] * std::sin(2 * std::numbers::pi * (i + 1) * track.turns_);
  track.rows_.push_back(
      {static_cast<float>(bias_ + kAmplitude * sum), is_voiced ? kVoicedNoise : kAmplitude / 3});
}

void Excitation::render(const Track& track, bool has_ended, int first,
                        std::span<float> samples) const {
  const int count = track.rows() * kMelSamples;
  for (float& sample : samples) {
    int at = std::abs(first++);
    if (has_ended && at >= count) at = 2 * (count - 1) - at;
    if (at < 0 || at >= count) {
      sample = 0;
    } else {
      const Track::Row& row = track.rows_[at / kMelSamples];
      sample = row.level + row.noise * noise_[at % kNoiseSamples];
    }
  }
}

}  // namespace keel::models::cosyvoice
