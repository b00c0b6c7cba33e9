#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "media/audio/reader.h"

namespace keel::transcription {

// In frames: Whisper puts a window's first word within this much of its start.
inline constexpr int kLongSilence = 100;
inline constexpr int kLeadIn = 30;  // what is kept of a long silence before speech

struct Window {
  std::int64_t first_frame = 0;
  std::vector<float> samples;
  bool silent = false;
  bool whole = false;  // it is all of the recording
};

// Divides a recording at pauses, into windows that depend on nothing but its samples. One that fits
// a single window stays whole.
class Cutter {
 public:
  Cutter(media::AudioReader& audio, int window_frames)
      : audio_(audio), window_frames_(window_frames) {}

  // Empty at the end. Each window starts where the last one ended.
  std::optional<Window> next();

  // The length of the windows so far.
  double seconds() const;

 private:
  Window take(std::size_t samples, bool silent);

  media::AudioReader& audio_;
  int window_frames_;
  std::vector<float> ahead_;
  std::int64_t taken_ = 0;  // samples
};

}  // namespace keel::transcription
