#include "media/audio/ffmpeg/library.h"
#include "media/audio/sound.h"

namespace keel::media {
namespace ffmpeg {
namespace {

class SoftwareResampler final : public Resampler {
 public:
  SoftwareResampler(int from_rate, int to_rate) {
    AVChannelLayout mono{
        .order = AV_CHANNEL_ORDER_NATIVE, .nb_channels = 1, .u = {.mask = AV_CH_LAYOUT_MONO}};
    SwrContext* context = nullptr;
    checked(av().swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLT, to_rate, &mono,
                                     AV_SAMPLE_FMT_FLT, from_rate, 0, nullptr));
    context_.reset(context);
    checked(av().swr_init(context));
  }

  void push(std::span<const float> samples, std::vector<float>& out) override {
    if (samples.empty()) return;
    const auto* plane = reinterpret_cast<const std::uint8_t*>(samples.data());
    convert(&plane, static_cast<int>(samples.size()), out);
  }

  void finish(std::vector<float>& out) override {
    while (convert(nullptr, 0, out) > 0) continue;
  }

 private:
  static int checked(int result) {
    if (result < 0) fail("cannot resample the audio: {}", explain(result));
    return result;
  }

  int convert(const std::uint8_t** planes, int count, std::vector<float>& out) {
    const int room = checked(av().swr_get_out_samples(context_.get(), count));
    const std::size_t before = out.size();
    out.resize(before + room);
    auto* plane = reinterpret_cast<std::uint8_t*>(out.data() + before);
    const int written = checked(av().swr_convert(context_.get(), &plane, room, planes, count));
    out.resize(before + written);
    return written;
  }

  Owned<SwrContext, &Library::swr_free> context_;
};

}  // namespace
}  // namespace ffmpeg

std::unique_ptr<Resampler> make_resampler(int from_rate, int to_rate) {
  return std::make_unique<ffmpeg::SoftwareResampler>(from_rate, to_rate);
}

}  // namespace keel::media
