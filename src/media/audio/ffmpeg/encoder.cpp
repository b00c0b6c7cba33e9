#include <algorithm>

#include "media/audio/ffmpeg/library.h"
#include "media/audio/sound.h"

namespace keel::media {
namespace ffmpeg {
namespace {

struct Coding {
  const char* encoder;
  const char* container;
  AVSampleFormat samples;
  int bit_rate;
};

// In the order of AudioFormat.
constexpr Coding kCodings[] = {{"libmp3lame", "mp3", AV_SAMPLE_FMT_S16P, 64'000},
                               {"libopus", "ogg", AV_SAMPLE_FMT_S16, 48'000},
                               {"aac", "adts", AV_SAMPLE_FMT_FLTP, 64'000},
                               {"flac", "flac", AV_SAMPLE_FMT_S16, 0}};

int expect_encoded(int result) {
  if (result < 0) fail("cannot encode the audio: {}", explain(result));
  return result;
}

// Where a container's bytes go.
class Sink {
 public:
  Sink(std::string& out, bool is_streamed) : out_(out) {
    constexpr int kBufferBytes = 16384;
    auto* buffer = static_cast<unsigned char*>(allocated(av().av_malloc(kBufferBytes)));
    context = av().avio_alloc_context(buffer, kBufferBytes, 1, this, nullptr, write,
                                      is_streamed ? nullptr : seek);
    if (context == nullptr) av().av_free(buffer);
    allocated(context);
  }
  Sink(const Sink&) = delete;
  ~Sink() {
    av().av_free(context->buffer);
    av().avio_context_free(&context);
  }

  AVIOContext* context;

 private:
  // The bytes are const in some versions.
  template <class Byte>
  static int write(void* opaque, Byte* bytes, int count) {
    Sink& sink = *static_cast<Sink*>(opaque);
    const std::size_t replaced = std::min<std::size_t>(sink.behind_, count);
    sink.out_.replace(sink.out_.size() - sink.behind_, replaced,
                      reinterpret_cast<const char*>(bytes), count);
    sink.behind_ -= replaced;
    return count;
  }

  static std::int64_t seek(void* opaque, std::int64_t offset, int whence) {
    Sink& sink = *static_cast<Sink*>(opaque);
    if (whence != SEEK_SET || offset < 0 || offset > std::ssize(sink.out_)) return -1;
    sink.behind_ = sink.out_.size() - offset;
    return offset;
  }

  std::string& out_;
  std::size_t behind_ = 0;  // the end
};

class Encoder final : public SoundEncoder {
 public:
  Encoder(const Coding& coding, int rate, bool is_streamed, std::string& out)
      : sink_(out, is_streamed),
        container_(allocated(av().avformat_alloc_context()), av().avformat_free_context),
        packet_(allocated(av().av_packet_alloc())) {
    const AVCodec* codec = av().avcodec_find_encoder_by_name(coding.encoder);
    container_->oformat = av().av_guess_format(coding.container, nullptr, nullptr);
    if (codec == nullptr || container_->oformat == nullptr)
      refuse_without_ffmpeg("they lack its encoder");
    codec_.reset(allocated(av().avcodec_alloc_context3(codec)));
    codec_->ch_layout = {
        .order = AV_CHANNEL_ORDER_NATIVE, .nb_channels = 1, .u = {.mask = AV_CH_LAYOUT_MONO}};
    codec_->sample_fmt = coding.samples;
    codec_->sample_rate = rate;
    codec_->time_base = {1, rate};
    codec_->bit_rate = coding.bit_rate;
    // These leave out versions and random numbers, so that a seed fixes the bytes.
    codec_->flags |= AV_CODEC_FLAG_BITEXACT;
    container_->flags |= AVFMT_FLAG_BITEXACT;
    expect_encoded(av().avcodec_open2(codec_.get(), codec, nullptr));
    stream_ = allocated(av().avformat_new_stream(container_.get(), nullptr));
    stream_->time_base = codec_->time_base;
    expect_encoded(av().avcodec_parameters_from_context(stream_->codecpar, codec_.get()));
    container_->pb = sink_.context;
    write_header();
  }

  void push(std::span<const std::int16_t> samples) override {
    held_.insert(held_.end(), samples.begin(), samples.end());
    const std::size_t size = codec_->frame_size;
    std::size_t done = 0;
    for (; held_.size() - done >= size; done += size) send(std::span(held_).subspan(done, size));
    held_.erase(held_.begin(), held_.begin() + static_cast<std::ptrdiff_t>(done));
    av().avio_flush(sink_.context);
  }

  void finish() override {
    if (!held_.empty()) send(held_);
    encode(nullptr);
    expect_encoded(av().av_write_trailer(container_.get()));
    av().avio_flush(sink_.context);
  }

 private:
  void write_header() {
    AVDictionary* options = nullptr;
    av().av_dict_set(&options, "write_xing", "0", 0);
    av().av_dict_set(&options, "id3v2_version", "0", 0);
    av().av_dict_set(&options, "page_duration", "100000",
                     0);  // Ogg holds a page back, in microseconds
    const int result = av().avformat_write_header(container_.get(), &options);
    av().av_dict_free(&options);
    expect_encoded(result);
  }

  void send(std::span<const std::int16_t> samples) {
    const Owned<AVFrame, &Library::av_frame_free> frame(allocated(av().av_frame_alloc()));
    frame->nb_samples = static_cast<int>(samples.size());
    frame->format = codec_->sample_fmt;
    frame->ch_layout = codec_->ch_layout;
    frame->pts = sent_;
    sent_ += frame->nb_samples;
    expect_encoded(av().av_frame_get_buffer(frame.get(), 0));
    if (codec_->sample_fmt == AV_SAMPLE_FMT_FLTP) {
      std::ranges::transform(
          samples, reinterpret_cast<float*>(frame->data[0]),
          [](std::int16_t sample) { return static_cast<float>(sample) / 32768; });
    } else {
      std::ranges::copy(samples, reinterpret_cast<std::int16_t*>(frame->data[0]));
    }
    encode(frame.get());
  }

  void encode(const AVFrame* frame) {
    expect_encoded(av().avcodec_send_frame(codec_.get(), frame));
    while (true) {
      const int result = av().avcodec_receive_packet(codec_.get(), packet_.get());
      if (result == AVERROR(EAGAIN) || result == AVERROR_EOF) return;
      expect_encoded(result);
      av().av_packet_rescale_ts(packet_.get(), codec_->time_base, stream_->time_base);
      expect_encoded(av().av_write_frame(container_.get(), packet_.get()));
    }
  }

  Sink sink_;
  std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> container_;
  Owned<AVPacket, &Library::av_packet_free> packet_;
  Owned<AVCodecContext, &Library::avcodec_free_context> codec_;
  AVStream* stream_ = nullptr;
  std::vector<std::int16_t> held_;  // less than a frame
  std::int64_t sent_ = 0;
};

}  // namespace
}  // namespace ffmpeg

std::unique_ptr<SoundEncoder> encode_with_ffmpeg(AudioFormat format, int rate, bool is_streamed,
                                                 std::string& out) {
  return std::make_unique<ffmpeg::Encoder>(ffmpeg::kCodings[static_cast<int>(format)], rate,
                                           is_streamed, out);
}

}  // namespace keel::media
