#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace keel::media {

// pcm is bare 16-bit samples at 24 kHz.
enum class AudioFormat { mp3, opus, aac, flac, wav, pcm };

inline constexpr std::string_view kAudioFormats = "mp3, opus, aac, flac, wav or pcm";

std::optional<AudioFormat> audio_format_named(std::string_view name);
std::string_view media_type_of(AudioFormat format);
// Whether its header states the length, which a stream cannot know.
constexpr bool states_length(AudioFormat format) {
  return format == AudioFormat::wav || format == AudioFormat::flac;
}

// For so many bytes of 16-bit mono samples. With no length it states the largest, which readers
// take for "to the end".
std::string wav_header(int rate, std::optional<std::uint32_t> bytes);

// Encodes mono samples, with full scale at 1. The bytes do not depend on how those were divided.
class AudioWriter {
 public:
  virtual ~AudioWriter() = default;

  // These two return the next bytes. Unless it is streamed, finish() returns them all.
  virtual std::string push(std::span<const float> samples) = 0;
  virtual std::string finish() = 0;
};

// Throws InvalidRequest, naming "response_format", if it needs FFmpeg's libraries and they are
// missing.
std::unique_ptr<AudioWriter> open_writer(AudioFormat format, int sample_rate, bool is_streamed);

}  // namespace keel::media
