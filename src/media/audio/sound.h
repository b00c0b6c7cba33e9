#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "media/audio/reader.h"
#include "media/audio/writer.h"

// The stages behind an AudioReader and an AudioWriter.
namespace keel::media {

// A short run of mono samples. A file's rate may change from one to the next.
struct SoundBlock {
  int rate = 0;
  std::vector<float> samples;
};

class SoundDecoder {
 public:
  virtual ~SoundDecoder() = default;
  virtual std::optional<double> expected_duration() const = 0;
  // Overwrites `block`, or returns false at the end.
  virtual bool next(SoundBlock& block) = 0;
};

// Both methods append to `out`.
class Resampler {
 public:
  virtual ~Resampler() = default;
  virtual void push(std::span<const float> samples, std::vector<float>& out) = 0;
  virtual void finish(std::vector<float>& out) = 0;
};

// It appends to `out`. Unless it is streamed, it may go back there to complete its header.
class SoundEncoder {
 public:
  virtual ~SoundEncoder() = default;
  virtual void push(std::span<const std::int16_t> samples) = 0;
  virtual void finish() = 0;
};

std::unique_ptr<SoundEncoder> encode_with_ffmpeg(AudioFormat format, int rate, bool is_streamed,
                                                 std::string& out);

// Null for anything but a WAV file of integer or floating-point samples.
std::unique_ptr<SoundDecoder> open_plain_wav(const AudioBytes& bytes);

std::unique_ptr<SoundDecoder> open_with_ffmpeg(const AudioBytes& bytes);
std::unique_ptr<Resampler> make_resampler(int from_rate, int to_rate);

[[noreturn]] inline void refuse_damaged(std::string_view why) {
  refuse("file", "the audio file is damaged: {}", why);
}

[[noreturn]] inline void refuse_without_ffmpeg(std::string_view why) {
  refuse(
      "file",
      "the audio file needs FFmpeg's libraries, since it is no PCM WAV at the model's rate, but {}",
      why);
}

}  // namespace keel::media
