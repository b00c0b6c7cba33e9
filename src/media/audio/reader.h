#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/file.h"

namespace keel::media {

// The content of an audio file, wherever it lies.
struct AudioBytes {
  static AudioBytes in_memory(std::string bytes);
  static AudioBytes in_file(std::shared_ptr<const File> file, std::uint64_t offset,
                            std::uint64_t size);

  std::uint64_t size = 0;
  // Fills `into` completely or throws. It is never asked for bytes beyond `size`.
  std::function<void(std::uint64_t offset, std::span<std::byte> into)> read;
};

// A recording as mono samples, with full scale at 1. It is decoded as it is read.
class AudioReader {
 public:
  virtual ~AudioReader() = default;

  // In seconds, as the file states or suggests it: good enough for showing progress.
  virtual std::optional<double> expected_duration() const = 0;

  // Returns how many samples it wrote: fewer than `into` holds only at the end. Throws
  // InvalidRequest, naming "file", on meeting damage.
  virtual std::size_t read(std::span<float> into) = 0;
};

// WAV, MP3, MP4, WebM, Ogg, FLAC and a few more, told apart by their content. Throws
// InvalidRequest, naming "file", for anything else, and if the file needs FFmpeg's libraries and
// they are missing.
std::unique_ptr<AudioReader> open_audio(const AudioBytes& bytes, int sample_rate);

}  // namespace keel::media
