#include "models/vits/vits.h"

#include "base/log.h"
#include "models/vits/durations.h"
#include "models/vits/hifi_gan.h"
#include "models/vits/prior_flow.h"
#include "models/vits/text_encoder.h"

namespace keel::models {
namespace vits {
namespace {

constexpr int kMostSentenceFrames = 1 << 15;
// Of a packet, without its context. A sentence of ten seconds is one piece.
constexpr int kPieceFrames = 896;

// A GPU needs many rows to be busy. On a CPU, more would only delay the first of them.
int pieces_in_pass(const Loader& load) { return load.device().is_host() ? 1 : 8; }

class FrameStage final : public Stage {
 public:
  FrameStage(Loader& load, const Shape& shape, const layers::Weight* voices, int context)
      : shape_(shape),
        context_(context),
        max_rows_(ops::RelativeAttention::kMostRows * pieces_in_pass(load)),
        port_(load, "symbol", max_rows_, voices),
        symbols_(load.array<std::int32_t>("symbols", max_rows_)),
        encode_(load, shape, max_rows_),
        project_(load, {"text_encoder.project", shape.hidden, 2 * shape.latent}),
        durations_(build_durations(load, shape, max_rows_)),
        priors_(load, "priors", max_rows_, 2 * shape.latent) {}

  int max_rows() const override { return max_rows_; }

  void run(std::span<Work> pass) override {
    std::vector<std::int32_t> symbols;
    for (const Work& work : pass) {
      require(work.input.rows <= ops::RelativeAttention::kMostRows, "a sentence has {} symbols",
              work.input.rows);
      symbols.insert(symbols.end(), work.input.codes.begin(), work.input.codes.end());
    }
    const Signals signals = port_.open(pass);
    port_.upload(symbols_, symbols);
    const Matrix states = encode_(signals, symbols_);
    project_(signals, states, priors_(signals, 2 * shape_.latent));
    const std::vector durations = durations_->predict(pass, port_, signals, states);
    const std::vector priors = port_.download(priors_(signals, 2 * shape_.latent));
    std::size_t first = 0;
    for (Work& work : pass) {
      cut(draw_frames(work, &durations[first], &priors[first * 2 * shape_.latent]), work);
      first += work.input.rows;
    }
  }

 private:
  // A symbol's prior is its means, and then the logarithms of its deviations.
  std::vector<float> draw_frames(Work& work, const float* log_durations, const float* prior) const {
    const float stretch = 1 / (shape_.speaking_rate * work.conditioning->speed);
    std::vector<float> frames;
    std::vector<float> deviations(shape_.latent);
    for (int symbol = 0, frame = 0; symbol < work.input.rows;
         ++symbol, prior += 2 * shape_.latent) {
      const float duration = std::ceil(std::exp(log_durations[symbol]) * stretch);
      if (!(duration <= static_cast<float>(kMostSentenceFrames - frame))) {
        work.error = fmt::format("the model gave one sentence over {} frames", kMostSentenceFrames);
        return {};
      }
      for (int i = 0; i < shape_.latent; ++i)
        deviations[i] = shape_.noise * std::exp(prior[shape_.latent + i]);
      for (const int end = frame + static_cast<int>(duration); frame < end; ++frame) {
        for (int i = 0; i < shape_.latent; ++i)
          frames.push_back(prior[i] + deviations[i] * normal_noise(work, Draw::latent, frame, i));
      }
    }
    return frames;
  }

  // Each piece has all the frames that its samples depend on, so the cuts change no bit.
  void cut(const std::vector<float>& frames, Work& work) const {
    const int count = static_cast<int>(frames.size()) / shape_.latent;
    for (int first = 0; first < count; first += kPieceFrames) {
      const int end = std::min(first + kPieceFrames, count);
      const int from = std::max(first - context_, 0);
      const int to = std::min(end + context_, count);
      work.outputs.push_back(
          {.number = work.input.number,
           .rows = to - from,
           .values = {frames.begin() + from * shape_.latent, frames.begin() + to * shape_.latent},
           .rows_before = first - from,
           .rows_after = to - end});
    }
  }

  Shape shape_;
  int context_;
  int max_rows_;
  VoicedPort port_;
  std::int32_t* symbols_;
  TextEncoder encode_;
  Convolution project_;
  std::unique_ptr<DurationPredictor> durations_;
  SignalBuffer priors_;
};

class SoundStage final : public Stage {
 public:
  static constexpr int kMostContext = 128;

  SoundStage(Loader& load, const Shape& shape, const layers::Weight* voices)
      : latent_(shape.latent),
        max_rows_((kPieceFrames + 2 * kMostContext) * pieces_in_pass(load)),
        port_(load, "frame", max_rows_, voices),
        flow_(load, shape, max_rows_),
        vocoder_(load, shape, max_rows_, flow_.leaves_channels_reversed()),
        frames_(load, "frames", max_rows_, latent_) {
    require(context() <= kMostContext, "a sample depends on frames {} away, but the limit is {}",
            context(), kMostContext);
  }

  int context() const { return flow_.reach() + vocoder_.reach(); }
  int max_rows() const override { return max_rows_; }

  void run(std::span<Work> pass) override {
    const Signals signals = port_.open(pass);
    const Matrix frames = frames_(signals, latent_);
    int first = 0;
    for (const Work& work : pass) {
      port_.upload(frames.row<float>(first), work.input.values);
      first += work.input.rows;
    }
    flow_(port_, signals, frames);
    const Matrix samples = vocoder_(port_, signals, frames);
    first = 0;
    for (Work& work : pass) {
      const Packet& input = work.input;
      const Range own =
          Range{first + input.rows_before, input.rows - input.rows_before - input.rows_after}.times(
              vocoder_.frame_samples());
      work.outputs.push_back({.number = input.number,
                              .rows = own.count,
                              .values = port_.download(samples.slice_rows(own.first, own.count))});
      first += input.rows;
    }
  }

 private:
  int latent_;
  int max_rows_;
  VoicedPort port_;
  PriorFlow flow_;
  HifiGan vocoder_;
  SignalBuffer frames_;
};

class Vits final : public Synthesizer {
 public:
  Vits(Loader& load, const Shape& shape)
      : info_{shape.sample_rate, shape.vocabulary, shape.voices},
        voices_(shape.voices > 1
                    ? &load.matrix({{{"embed_speaker.weight", shape.voices, shape.voice_size}}})
                    : nullptr),
        sound_(load, shape, voices_),
        frames_(load, shape, voices_, sound_.context()) {}

  Info info() const override { return info_; }
  std::vector<Stage*> stages() override { return {&frames_, &sound_}; }

  // Only training needs these.
  bool leaves_out(std::string_view tensor) const override {
    return tensor.starts_with("posterior_encoder.") ||
           tensor.starts_with("duration_predictor.post_") ||
           tensor.starts_with("duration_predictor.flows.1.");
  }

 private:
  Info info_;
  const layers::Weight* voices_;
  SoundStage sound_;
  FrameStage frames_;
};

}  // namespace
}  // namespace vits

std::unique_ptr<Synthesizer> build_vits(const Checkpoint& checkpoint, layers::Loader& load,
                                        const SpeechLimits& limits) {
  require(!load.precision().quantization, "--quantization does not apply to {}, a VITS voice",
          checkpoint.path());
  if (limits.cache_bytes) log::info("this voice keeps no cache, so its size changes nothing");
  return std::make_unique<vits::Vits>(load, vits::Shape(checkpoint.settings()));
}

}  // namespace keel::models
