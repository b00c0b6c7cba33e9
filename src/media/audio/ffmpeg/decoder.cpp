#include <algorithm>

#include "media/audio/ffmpeg/demuxer.h"
#include "media/audio/mix.h"
#include "media/audio/sound.h"

namespace keel::media {
namespace ffmpeg {
namespace {

// In seconds.
constexpr double kJitter = 0.1;  // of timestamps
constexpr double kLongestGap = 3600;
constexpr double kDurationSlack = 0.5;

constexpr int kLongestTrailer = 4096;  // bytes

SampleType type_of(AVSampleFormat packed) {
  switch (packed) {
    case AV_SAMPLE_FMT_U8: return SampleType::u8;
    case AV_SAMPLE_FMT_S16: return SampleType::s16;
    case AV_SAMPLE_FMT_S32: return SampleType::s32;
    case AV_SAMPLE_FMT_S64: return SampleType::s64;
    case AV_SAMPLE_FMT_FLT: return SampleType::f32;
    case AV_SAMPLE_FMT_DBL: return SampleType::f64;
    default: refuse("file", "the audio file's type of sample is not supported");
  }
}

void mix(const AVFrame& frame, std::vector<float>& mono) {
  const auto format = static_cast<AVSampleFormat>(frame.format);
  const AVSampleFormat packed = av().av_get_packed_sample_fmt(format);
  const int width = av().av_get_bytes_per_sample(format);
  const int channels = frame.ch_layout.nb_channels;
  const bool planar = format != packed;
  mono.assign(frame.nb_samples, 0);
  for (int i = 0; i < channels; ++i) {
    const std::uint8_t* first = planar ? frame.extended_data[i] : frame.data[0] + i * width;
    add_channel(type_of(packed), reinterpret_cast<const std::byte*>(first),
                planar ? width : width * channels, 1.F / channels, mono);
  }
}

// MP3 files that were tagged or joined have these among their frames.
bool is_tag(const AVPacket& packet) {
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  return bytes.starts_with("ID3") || bytes.starts_with("APETAGEX") ||
         bytes.starts_with("LYRICSBEGIN");
}

class Decoder final : public SoundDecoder {
 public:
  explicit Decoder(const AudioBytes& bytes)
      : demuxer_(bytes), file_bytes_(bytes.size), frame_(allocated(av().av_frame_alloc())) {
    const AVCodecParameters& parameters = *demuxer_.track().codecpar;
    const AVCodec* codec = av().avcodec_find_decoder(parameters.codec_id);
    if (codec == nullptr || codec->type != AVMEDIA_TYPE_AUDIO) {
      refuse("file", "the audio file's codec is {}, which is not supported",
             av().avcodec_get_name(parameters.codec_id));
    }
    codec_.reset(allocated(av().avcodec_alloc_context3(codec)));
    check(av().avcodec_parameters_to_context(codec_.get(), &parameters));
    codec_->pkt_timebase = demuxer_.track().time_base;
    codec_->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    codec_->thread_count = 1;
    check(av().avcodec_open2(codec_.get(), codec, nullptr));
  }

  std::optional<double> expected_duration() const override {
    if (const auto stated = demuxer_.track_duration()) return stated;
    if (const auto stated = demuxer_.file_duration()) return stated;
    if (codec_->bit_rate <= 0) return std::nullopt;
    return 8 * static_cast<double>(file_bytes_) / static_cast<double>(codec_->bit_rate);
  }

  bool next(SoundBlock& block) override {
    if (!holds_frame_ && !receive_frame()) {
      check_length();
      return false;
    }
    block.rate = frame_->sample_rate;
    holds_frame_ = silence_ > 0;
    if (holds_frame_) {
      block.samples.assign(std::min<std::int64_t>(silence_, 1 << 14), 0);
      silence_ -= std::ssize(block.samples);
    } else {
      mix(*frame_, block.samples);
    }
    seconds_ += static_cast<double>(block.samples.size()) / block.rate;
    return true;
  }

 private:
  [[noreturn]] void refuse_here(std::string_view why) const {
    refuse_damaged(fmt::format("{} (after {:.1f} s)", why, seconds_));
  }

  void check(int result) const {
    if (result < 0) refuse_here(explain(result));
  }

  int send_packet() {
    const AVPacket* packet = demuxer_.next();
    if (packet != nullptr && demuxer_.is_one_of("mp3,aac") && is_tag(*packet)) return 0;
    packet_bytes_ = packet != nullptr ? packet->size : 0;
    return av().avcodec_send_packet(codec_.get(), packet);
  }

  // Bare streams often end in padding or a tag, which their parser takes for one more frame.
  bool failed_on_trailer() {
    const std::optional<double> stated = demuxer_.track_duration();
    const bool complete = stated ? seconds_ >= *stated - kJitter : packet_bytes_ <= kLongestTrailer;
    return complete && demuxer_.is_one_of("mp3,aac,flac") && demuxer_.next() == nullptr;
  }

  bool receive_frame() {
    int result = 0;
    while ((result = av().avcodec_receive_frame(codec_.get(), frame_.get())) == AVERROR(EAGAIN)) {
      result = send_packet();
      if (result < 0) break;
    }
    if (result == AVERROR_EOF) return false;
    if (result < 0) {
      const std::string why = explain(result);
      if (failed_on_trailer()) return false;
      refuse_here(why);
    }
    if (frame_->decode_error_flags != 0 || frame_->sample_rate <= 0) {
      refuse_here("a frame cannot be decoded");
    }
    follow_clock();
    return true;
  }

  // WebM and MP4 may leave out a pause. In Ogg and FLAC, a jump in time means that data was lost.
  void follow_clock() {
    if (frame_->pts == AV_NOPTS_VALUE) {
      if (clock_) *clock_ += static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
      return;
    }
    const double start = static_cast<double>(frame_->pts) * av_q2d(codec_->pkt_timebase);
    // Subtitles count from the start of a film, even if its sound comes in later.
    if (!clock_ && start <= kLongestGap && demuxer_.is_one_of("matroska,mov") &&
        demuxer_.has_video())
      clock_ = 0;
    const double gap = start - clock_.value_or(start);
    clock_ = start + static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
    if (gap <= kJitter || !demuxer_.is_one_of("matroska,mov,ogg,flac")) return;
    if (gap > kLongestGap || demuxer_.is_one_of("ogg,flac")) {
      refuse_here(fmt::format("{:.1f} s are missing", gap));
    }
    silence_ = static_cast<std::int64_t>(gap * frame_->sample_rate);
  }

  void check_length() const {
    const double stated = demuxer_.track_duration().value_or(0);
    if (std::max(seconds_, clock_.value_or(0)) < stated - kDurationSlack) {
      refuse_damaged(fmt::format("it ends after {:.1f} of its {:.1f} s", seconds_, stated));
    }
  }

  Demuxer demuxer_;
  std::uint64_t file_bytes_;
  Owned<AVCodecContext, &Library::avcodec_free_context> codec_;
  Owned<AVFrame, &Library::av_frame_free> frame_;
  int packet_bytes_ = 0;
  bool holds_frame_ = false;
  std::int64_t silence_ = 0;     // samples to give before the frame
  std::optional<double> clock_;  // the file's own time at the frame's end
  double seconds_ = 0;           // given so far
};

}  // namespace
}  // namespace ffmpeg

std::unique_ptr<SoundDecoder> open_with_ffmpeg(const AudioBytes& bytes) {
  return std::make_unique<ffmpeg::Decoder>(bytes);
}

}  // namespace keel::media
