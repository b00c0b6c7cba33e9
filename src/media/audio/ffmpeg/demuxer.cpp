#include "media/audio/ffmpeg/demuxer.h"

#include <algorithm>

#include "media/audio/sound.h"

namespace keel::media::ffmpeg {
namespace {

// Playlists and scripts, which name other files, are not among them.
constexpr const char* kFormats = "aac,aiff,amr,caf,flac,matroska,mov,mp3,ogg,wav";
constexpr std::string_view kAdvice = "use wav, mp3, m4a, mp4, webm, ogg or flac";
constexpr int kBufferBytes = 1 << 16;

// MP4 can keep a track in another file.
int open_nothing(AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
  return AVERROR(EPERM);
}

}  // namespace

void Demuxer::ReleaseInput::operator()(AVIOContext* input) const {
  av().av_free(input->buffer);
  av().avio_context_free(&input);
}

Demuxer::Demuxer(AudioBytes bytes)
    : bytes_(std::move(bytes)), packet_(allocated(av().av_packet_alloc())) {
  auto* buffer = static_cast<unsigned char*>(allocated(av().av_malloc(kBufferBytes)));
  input_.reset(allocated(av().avio_alloc_context(buffer, kBufferBytes, 0, this, read, {}, seek)));
  const AVInputFormat* kind = recognize();

  AVFormatContext* format = allocated(av().avformat_alloc_context());
  format->pb = input_.get();
  format->io_open = open_nothing;
  take_complaint();
  const int result = av().avformat_open_input(&format, "", kind, nullptr);
  format_.reset(format);
  pass_on_failure();
  if (result < 0) refuse_damaged(explain(result));
  choose_track();
}

const AVInputFormat* Demuxer::recognize() {
  const AVInputFormat* kind = nullptr;
  const int score = av().av_probe_input_buffer2(input_.get(), &kind, "", nullptr, 0, 0);
  pass_on_failure();
  if (score < 0) refuse("file", "the file is not audio in any known format; {}", kAdvice);
  if (av().av_match_list(kind->name, kFormats, ',') == 0) {
    refuse("file", "the file's format is {}, which is not supported; {}", kind->name, kAdvice);
  }
  return kind;
}

void Demuxer::choose_track() {
  const auto is_default = [](const AVStream* stream) {
    return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  };
  const std::span streams(format_->streams, format_->nb_streams);
  for (AVStream* stream : streams) {
    if (stream->codecpar->codec_type != AVMEDIA_TYPE_AUDIO) continue;
    if (track_ == nullptr || (is_default(stream) && !is_default(track_))) track_ = stream;
  }
  if (track_ == nullptr) refuse("file", "the file has no audio track");
  for (AVStream* stream : streams) {
    if (stream != track_) stream->discard = AVDISCARD_ALL;
  }
}

bool Demuxer::has_video() const {
  return std::ranges::any_of(
      std::span(format_->streams, format_->nb_streams), [](AVStream* stream) {
        const bool is_cover = (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
        return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !is_cover;
      });
}

bool Demuxer::is_one_of(const char* names) const {
  return av().av_match_list(format_->iformat->name, names, ',') != 0;
}

std::optional<double> Demuxer::track_duration() const {
  if (track_->duration <= 0) return std::nullopt;
  return static_cast<double>(track_->duration) * av_q2d(track_->time_base);
}

std::optional<double> Demuxer::file_duration() const {
  if (format_->duration <= 0) return std::nullopt;
  return static_cast<double>(format_->duration) / AV_TIME_BASE;
}

AVPacket* Demuxer::next() {
  do {
    av().av_packet_unref(packet_.get());
    take_complaint();
    const int result = av().av_read_frame(format_.get(), packet_.get());
    pass_on_failure();
    if (result < 0 && result != AVERROR_EOF) refuse_damaged(explain(result));
    const std::string complaint = take_complaint();
    // A browser's recording states no length, and may stop anywhere.
    const bool just_stops = complaint.starts_with("File ended prematurely") && !file_duration();
    if (!complaint.empty() && !just_stops) refuse_damaged(complaint);
    if (result == AVERROR_EOF) return nullptr;
  } while (packet_->stream_index != track_->index || packet_->size == 0);
  return packet_.get();
}

void Demuxer::pass_on_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

int Demuxer::read(void* self, std::uint8_t* into, int most) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if (demuxer.position_ >= demuxer.bytes_.size) return AVERROR_EOF;
  const auto count = std::min<std::uint64_t>(most, demuxer.bytes_.size - demuxer.position_);
  try {
    demuxer.bytes_.read(demuxer.position_, std::as_writable_bytes(std::span(into, count)));
  } catch (...) {
    demuxer.failure_ = std::current_exception();
    return AVERROR(EIO);
  }
  demuxer.position_ += count;
  return static_cast<int>(count);
}

std::int64_t Demuxer::seek(void* self, std::int64_t offset, int whence) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if ((whence & AVSEEK_SIZE) != 0) return static_cast<std::int64_t>(demuxer.bytes_.size);
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  demuxer.position_ = offset;
  return offset;
}

}  // namespace keel::media::ffmpeg
