#include "media/audio/stretcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace keel::media {
namespace {

constexpr int kRate = 24'000;
constexpr double kPitch = 173;

std::vector<float> stretch_a_tone(double speed, std::size_t piece) {
  std::vector<float> tone(kRate);
  for (int i = 0; i < kRate; ++i)
    tone[i] = static_cast<float>(std::sin(2 * std::numbers::pi * kPitch * i / kRate));
  Stretcher stretcher(kRate, speed);
  std::vector<float> out;
  for (std::size_t first = 0; first < tone.size(); first += piece) {
    const std::span part = std::span(tone).subspan(first, std::min(piece, tone.size() - first));
    std::ranges::copy(stretcher.push(part), std::back_inserter(out));
  }
  std::ranges::copy(stretcher.finish(), std::back_inserter(out));
  return out;
}

TEST(Stretcher, KeepsThePitchAndTheLevelHoweverTheSoundIsCut) {
  for (const double speed : {0.25, 0.7, 1.3, 4.0}) {
    SCOPED_TRACE(speed);
    const std::vector<float> out = stretch_a_tone(speed, kRate);
    EXPECT_EQ(std::ssize(out), std::lround(kRate / speed));
    EXPECT_EQ(stretch_a_tone(speed, 7), out);

    // The end fades into silence.
    const auto count = static_cast<int>(out.size() * 9 / 10);
    int crossings = 0;
    double squares = 0;
    for (int i = 1; i < count; ++i) {
      crossings += out[i - 1] < 0 && out[i] >= 0 ? 1 : 0;
      squares += out[i] * out[i];
    }
    EXPECT_NEAR(crossings, kPitch * count / kRate, 1 + 0.01 * crossings);
    EXPECT_NEAR(squares / count, 0.5, 0.01);
  }
}

}  // namespace
}  // namespace keel::media
