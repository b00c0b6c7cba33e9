#pragma once

#include <exception>
#include <optional>

#include "media/audio/ffmpeg/library.h"
#include "media/audio/reader.h"

namespace keel::media::ffmpeg {

// The packets of a file's main audio track. It can read nothing but the bytes that it is given.
class Demuxer {
 public:
  explicit Demuxer(AudioBytes bytes);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  const AVStream& track() const { return *track_; }
  bool has_video() const;
  // `names` are FFmpeg's, with commas between them.
  bool is_one_of(const char* names) const;

  // In seconds. The file's may be that of a longer track.
  std::optional<double> track_duration() const;
  std::optional<double> file_duration() const;

  // Null at the end. It lasts until the next call.
  AVPacket* next();

 private:
  struct ReleaseInput {
    void operator()(AVIOContext* input) const;
  };

  static int read(void* self, std::uint8_t* into, int most);
  static std::int64_t seek(void* self, std::int64_t offset, int whence);
  const AVInputFormat* recognize();
  void choose_track();
  void pass_on_failure() const;

  AudioBytes bytes_;
  std::uint64_t position_ = 0;
  std::exception_ptr failure_;  // of a read: it cannot be thrown through C
  std::unique_ptr<AVIOContext, ReleaseInput> input_;
  Owned<AVFormatContext, &Library::avformat_close_input> format_;
  Owned<AVPacket, &Library::av_packet_free> packet_;
  AVStream* track_ = nullptr;
};

}  // namespace keel::media::ffmpeg
