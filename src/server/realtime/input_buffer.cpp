#include "server/realtime/input_buffer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace keel::realtime {
namespace {

constexpr int kFrameMs = 10;
constexpr int kFramesInSecond = 1000 / kFrameMs;
constexpr std::size_t kNoiseFrames = 2 * kFramesInSecond;
constexpr double kAboveNoise = 10;  // dB
// So much speech starts a turn, unless a longer gap comes first. A click is shorter.
constexpr int kStartingFrames = 8;
constexpr int kLongestGap = 10;
// Outside a turn, for a client that commits by itself.
constexpr std::size_t kKeptFrames = 30 * kFramesInSecond;

}  // namespace

void InputBuffer::append(std::string_view bytes, const std::optional<TurnDetection>& detection,
                         FunctionRef<void(Change)> on_change) {
  if (!detection && bytes_.size() + bytes.size() > frame_bytes() * kFramesInSecond * kMostSeconds)
    refuse("audio", "the buffer holds {} s at most: commit or clear it", kMostSeconds);
  is_in_turn_ &= detection.has_value();
  while (!bytes.empty()) {
    const std::size_t count = std::min(bytes.size(), frame_bytes() - unjudged_);
    bytes_ += bytes.substr(0, count);
    bytes.remove_prefix(count);
    unjudged_ = (unjudged_ + count) % frame_bytes();
    if (unjudged_ > 0) return;
    ++frames_;
    if (!detection) continue;
    const std::string_view frame = std::string_view(bytes_).substr(bytes_.size() - frame_bytes());
    follow(is_speech(frame, detection->threshold), *detection, on_change);
  }
}

bool InputBuffer::is_speech(std::string_view frame, double threshold) {
  double sum = 0;
  double squares = 0;
  for (std::size_t at = 0; at < frame.size(); at += 2) {
    std::int16_t sample = 0;
    std::memcpy(&sample, &frame[at], sizeof sample);
    sum += sample;
    squares += 1.0 * sample * sample;
  }
  const double count = static_cast<double>(frame.size()) / 2;
  const double variance = squares / count - (sum / count) * (sum / count);
  if (levels_.size() == kNoiseFrames) levels_.pop_front();
  const double level = levels_.emplace_back(10 * std::log10((variance + 1) / (32768.0 * 32768.0)));
  return level > std::max(std::ranges::min(levels_) + kAboveNoise, -60 + 40 * threshold);
}

void InputBuffer::follow(bool is_speech, const TurnDetection& detection,
                         FunctionRef<void(Change)> on_change) {
  quiet_ = is_speech ? 0 : std::min(quiet_ + 1, kMostSeconds * kFramesInSecond);
  if (is_in_turn_) {
    if (quiet_ * kFrameMs >= detection.silence_duration_ms || held_ms() >= kMostSeconds * 1000)
      on_change({false, frames_ * kFrameMs});
    return;
  }
  voiced_ = quiet_ > kLongestGap ? 0 : voiced_ + (is_speech ? 1 : 0);
  run_ = voiced_ > 0 ? run_ + 1 : 0;
  if (voiced_ < kStartingFrames) {
    if (bytes_.size() > 2 * kKeptFrames * frame_bytes()) keep_last(kKeptFrames);
    return;
  }
  is_in_turn_ = true;
  keep_last(run_ + detection.prefix_padding_ms / kFrameMs);
  on_change({true, frames_ * kFrameMs - held_ms()});
}

void InputBuffer::keep_last(std::size_t frames) {
  bytes_.erase(0, bytes_.size() - std::min(bytes_.size(), frames * frame_bytes()));
}

std::string InputBuffer::take() {
  is_in_turn_ = false;
  unjudged_ = 0;
  run_ = voiced_ = 0;
  return std::exchange(bytes_, {});
}

}  // namespace keel::realtime
