#include "pipeline/transcription/loudness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "media/audio/log_mel.h"

namespace keel::transcription {
namespace {

// In dB.
constexpr float kNeverAudible = -80;
constexpr float kAlwaysAudible = -35;
constexpr float kAudibleOverNoise = 6;
constexpr float kProminentOverNoise = 10;
constexpr float kProminentUnderSpeech = 25;
constexpr float kPauseUnderSpeech = 40;  // any quieter is no better a pause
constexpr float kCostOfEarlierFrame = 0.015F;

// In frames.
constexpr int kSmoothing = 2;  // either way, as are the next two
constexpr int kPauseCore = 5;
constexpr int kPauseReach = 25;
constexpr int kLongestClick = 7;

// Above about 200 Hz, which leaves out hum, rumble and any offset.
std::vector<double> frame_powers(std::span<const float> samples) {
  constexpr int kHop = media::LogMel::kHop;
  std::vector<double> powers(samples.size() / kHop);
  double low = samples.empty() ? 0 : samples[0];
  for (std::size_t frame = 0; frame < powers.size(); ++frame) {
    double sum = 0;
    for (const float sample : samples.subspan(frame * kHop, kHop)) {
      const double high = sample - low;
      low += 0.08 * high;
      sum += high * high;
    }
    powers[frame] = sum / kHop;
    if (std::abs(low) < 1e-20) low = 0;  // subnormal numbers are slow
  }
  return powers;
}

template <class T>
double mean_around(const std::vector<T>& values, int middle, int reach, double lowest) {
  const int first = std::max(middle - reach, 0);
  const int end = std::min(middle + reach + 1, static_cast<int>(values.size()));
  double sum = 0;
  for (int i = first; i < end; ++i) sum += std::max<double>(values[i], lowest);
  return sum / (end - first);
}

}  // namespace

Loudness::Loudness(std::span<const float> samples) {
  const std::vector<double> powers = frame_powers(samples);
  if (powers.empty()) return;
  for (int i = 0; i < std::ssize(powers); ++i) {
    levels_.push_back(
        static_cast<float>(10 * std::log10(mean_around(powers, i, kSmoothing, 1e-12))));
  }
  std::vector<float> sorted = levels_;
  std::ranges::sort(sorted);
  const float noise = sorted[sorted.size() / 10];
  audible_ = std::clamp(noise + kAudibleOverNoise, kNeverAudible, kAlwaysAudible);
  const auto heard = sorted.end() - std::ranges::upper_bound(sorted, audible_);
  speech_ = sorted[sorted.size() - 1 - heard / 10];
  prominent_ = std::max({audible_, noise + kProminentOverNoise, speech_ - kProminentUnderSpeech});
}

std::span<const float> Loudness::levels_of(Frames range) const {
  const int first = std::clamp(range.first, 0, frames());
  return std::span(levels_).subspan(first, std::clamp(range.end, first, frames()) - first);
}

bool Loudness::has_sound(Frames range) const {
  const auto is_audible = [&](float level) { return level > audible_; };
  return std::ranges::count_if(levels_of(range), is_audible) > kLongestClick;
}

int Loudness::count_prominent(Frames range) const {
  const auto is_prominent = [&](float level) { return level > prominent_; };
  return static_cast<int>(std::ranges::count_if(levels_of(range), is_prominent));
}

int Loudness::run_length(int from, int direction, int most, bool audible) const {
  int length = 0;
  for (int i = from; length < most && i >= 0 && i < frames(); i += direction, ++length) {
    if ((levels_[i] > audible_) != audible) break;
  }
  return length;
}

Frames Loudness::trim(Frames range, int least) const {
  const auto silence_from = [&](int edge, int inwards) {
    // Times are rough, so an edge may hold the last of a neighbour's sound.
    const int stray = run_length(edge, inwards, least, true);
    const bool is_own = stray > run_length(edge - inwards, -inwards, least / 2, true);
    const int silence = run_length(edge + stray * inwards, inwards, range.size() - stray, false);
    return is_own || silence < least ? 0 : stray + silence;
  };
  const Frames sound{range.first + silence_from(range.first, 1),
                     range.end - silence_from(range.end - 1, -1)};
  return sound.size() > 0 ? sound : range;
}

int Loudness::best_pause(Frames range) const {
  const double lowest = speech_ - kPauseUnderSpeech;
  int best = range.first;
  double least = std::numeric_limits<double>::infinity();
  for (int frame = range.first; frame < std::min(range.end, frames() - kPauseReach); ++frame) {
    const double level = (mean_around(levels_, frame, kPauseCore, lowest) +
                          mean_around(levels_, frame, kPauseReach, lowest)) /
                         2;
    const double cost = level - kCostOfEarlierFrame * frame;
    if (cost < least) {
      least = cost;
      best = frame;
    }
  }
  return best;
}

}  // namespace keel::transcription
