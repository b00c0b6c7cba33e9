#include "pipeline/transcription/cutter.h"

#include <algorithm>

#include "media/audio/log_mel.h"
#include "pipeline/transcription/loudness.h"

namespace keel::transcription {
namespace {

constexpr std::size_t kHop = media::LogMel::kHop;

}  // namespace

std::optional<Window> Cutter::next() {
  // One sample more than a window tells whether it is the last.
  const std::size_t most = window_frames_ * kHop;
  const std::size_t held = ahead_.size();
  ahead_.resize(most + 1);
  ahead_.resize(held + audio_.read(std::span(ahead_).subspan(held)));
  if (ahead_.empty()) return std::nullopt;

  const bool last = ahead_.size() <= most;
  const Loudness loudness(ahead_);
  const Frames all{0, loudness.frames()};
  if (!loudness.has_sound(all)) {
    // A word may be just beginning at the end.
    return take(last ? ahead_.size() : std::max(all.end - kLeadIn, 1) * kHop, true);
  }
  const int silence = loudness.trim(all, kLongSilence).first;
  const bool only = last && taken_ == 0;
  if (silence > 0 && !only) return take((silence - kLeadIn) * kHop, true);
  if (last) return take(ahead_.size(), false);
  return take(loudness.best_pause({all.end * 2 / 3, all.end}) * kHop, false);
}

Window Cutter::take(std::size_t samples, bool silent) {
  const auto end = ahead_.begin() + static_cast<std::ptrdiff_t>(samples);
  Window window{taken_ / static_cast<std::int64_t>(kHop), {ahead_.begin(), end}, silent};
  window.whole = taken_ == 0 && end == ahead_.end();
  ahead_.erase(ahead_.begin(), end);
  taken_ += std::ssize(window.samples);
  return window;
}

double Cutter::seconds() const { return static_cast<double>(taken_) / media::LogMel::kSampleRate; }

}  // namespace keel::transcription
