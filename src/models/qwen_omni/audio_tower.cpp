#include "models/qwen_omni/audio_tower.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/rounding.h"
#include "layers/encoder.h"
#include "layers/signals.h"
#include "media/audio/sound_processor.h"
#include "models/language_model.h"
#include "ops/gather.h"

namespace keel::models::qwen_omni {
namespace {

using layers::Linear;
using layers::Loader;
using media::SoundProcessor;

constexpr ops::NormSpec kAudioNorm{ops::NormKind::layer, 1e-5F};
constexpr int kSide = 3;  // of a filter
constexpr int kTensorCoreWidth = 64;

// The values of one chunk, with a row for each bin of each frame.
struct Plane {
  int frames;
  int bins;

  int rows() const { return frames * bins; }
  Plane halved() const { return {ceil_div(frames, 2), ceil_div(bins, 2)}; }

  // For each row of the halved plane, the rows that its filter covers. `outside` is for zeros.
  std::vector<std::int32_t> neighbours(int outside) const {
    std::vector<std::int32_t> picks;
    for (int row = 0; row < halved().rows(); ++row) {
      for (int tap = 0; tap < kSide * kSide; ++tap) {
        const int frame = row / halved().bins * 2 + tap % kSide - 1;
        const int bin = row % halved().bins * 2 + tap / kSide - 1;
        const bool is_inside = frame >= 0 && frame < frames && bin >= 0 && bin < bins;
        picks.push_back(is_inside ? frame * bins + bin : outside);
      }
    }
    return picks;
  }
};

struct AudioShape {
  explicit AudioShape(const Config& config)
      : whole{SoundProcessor::kChunkFrames, read_size_up_to(config, "num_mel_bins", 512, 128)},
        channels(read_size_up_to(config, "downsample_hidden_size", 4096, 480)),
        layers(read_layer_count(config, "encoder_layers")),
        hidden(read_size_up_to(config, "d_model", 1 << 14)),
        inner(config.size("encoder_ffn_dim")),
        heads(config.size("encoder_attention_heads")),
        window(read_size_up_to(config, "n_window_infer", 1 << 16, 800) / whole.frames *
               SoundProcessor::kChunkTokens) {
    if (2 * config.size("n_window", 50) != whole.frames)
      config.reject("n_window", "but must be 50");
    if (window == 0) config.reject("n_window_infer", "which is less than a chunk");
    if (hidden % heads != 0 || hidden % 2 != 0 || hidden < 4 || hidden / heads > kLargestHead)
      config.reject("encoder_attention_heads", "which does not suit d_model");
    if (config.text("activation_function", "gelu") != "gelu")
      config.reject("activation_function", "but only gelu is supported");
  }

  int padded_channels() const { return round_up(channels, kTensorCoreWidth); }

  Plane whole;
  int channels, layers, hidden, inner, heads;
  int window;  // tokens attend within runs of so many
};

Linear::Spec dense(const std::string& name, int inputs, int outputs,
                   ops::Epilogue epilogue = ops::Epilogue::none, const layers::Norm& norm = {}) {
  return {.norm = norm,
          .inputs = inputs,
          .parts = {{"thinker.audio_tower." + name, outputs}},
          .bias = true,
          .epilogue = epilogue,
          .stays_float = true};
}

// A file keeps each channel's places together, and the rows here each place's channels.
layers::Arrange by_place(int places, int channels, int padded_channels) {
  std::vector<std::int32_t> picks(round_up(places * padded_channels, kTensorCoreWidth), -1);
  for (int i = 0; i < places * channels; ++i) picks[i % places * padded_channels + i / places] = i;
  return [picks](WeightSource source) { return gather_columns(std::move(source), picks); };
}

Linear::Spec filter(const AudioShape& shape, int number) {
  const int inputs = number == 1 ? 1 : shape.channels;
  Linear::Spec spec = dense(fmt::format("conv2d{}", number), inputs * kSide * kSide, shape.channels,
                            ops::Epilogue::gelu_erf);
  spec.stored_shape = {shape.channels, inputs, kSide, kSide};
  spec.arrange_values = by_place(kSide * kSide, inputs, number == 1 ? 1 : shape.padded_channels());
  spec.arrange_outputs = [shape](WeightSource rows) {
    return pad_rows(std::move(rows), shape.channels, shape.padded_channels());
  };
  spec.float_output = true;
  return spec;
}

Linear::Spec flattening(const AudioShape& shape) {
  const int bins = shape.whole.halved().halved().halved().bins;
  Linear::Spec spec = dense("conv_out", bins * shape.channels, shape.hidden, ops::Epilogue::add);
  spec.bias = false;
  spec.arrange_values = by_place(bins, shape.channels, shape.padded_channels());
  return spec;
}

layers::Norm norm_of(Loader& load, const AudioShape& shape, const std::string& name) {
  return {load, "thinker.audio_tower." + name, kAudioNorm, shape.hidden};
}

layers::EncoderStack::Spec stack_of(Loader& load, const AudioShape& shape) {
  layers::EncoderStack::Spec stack{"audio tower",
                                   {},
                                   SoundProcessor::kMostTokens,
                                   ceil_div(SoundProcessor::kMostTokens, shape.window)};
  const int head_size = shape.hidden / shape.heads;
  for (int index = 0; index < shape.layers; ++index) {
    const std::string at = fmt::format("layers.{}.", index);
    Linear::Spec qkv =
        dense(at + "self_attn.q_proj", shape.hidden, shape.hidden, ops::Epilogue::none,
              norm_of(load, shape, at + "self_attn_layer_norm"));
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"})
      qkv.parts.push_back(dense(at + name, shape.hidden, shape.hidden).parts[0]);
    stack.layers.push_back(
        {qkv,
         dense(at + "self_attn.out_proj", shape.hidden, shape.hidden, ops::Epilogue::add),
         dense(at + "fc1", shape.hidden, shape.inner, ops::Epilogue::gelu_erf,
               norm_of(load, shape, at + "final_layer_norm")),
         dense(at + "fc2", shape.inner, shape.hidden, ops::Epilogue::add),
         {shape.heads, shape.heads, head_size, load.precision().served},
         static_cast<float>(1 / std::sqrt(head_size))});
  }
  return stack;
}

// Positions start anew in each chunk.
std::vector<float> sinusoids(int columns) {
  const int half = columns / 2;
  std::vector<float> values;
  for (int i = 0; i < SoundProcessor::kChunkTokens * columns; ++i) {
    const int position = i / columns;
    const double angle = position * std::pow(10000.0, -static_cast<double>(i % half) / (half - 1));
    values.push_back(static_cast<float>(i % columns < half ? std::sin(angle) : std::cos(angle)));
  }
  return values;
}

Linear::Spec last_projection(const AudioShape& shape, int outputs) {
  Linear::Spec spec = dense("proj2", shape.hidden, outputs);
  spec.float_output = true;
  return spec;
}

// Three convolutions halve a chunk's frames and bins, and a transformer reads what is left.
class AudioTower final : public MediaEncoder {
 public:
  AudioTower(Loader& load, const AudioShape& shape, int outputs)
      : device_(load.device()),
        shape_(shape),
        max_rows_(load.max_rows()),
        filters_{Linear(load, filter(shape, 1)), Linear(load, filter(shape, 2)),
                 Linear(load, filter(shape, 3))},
        gather_(load.select<ops::Gather>({shape.padded_channels()})),
        flatten_(load, flattening(shape)),
        positions_(load.constants(sinusoids(shape.hidden))),
        stack_(load, stack_of(load, shape)),
        mix_(load, dense("proj1", shape.hidden, shape.hidden, ops::Epilogue::gelu_erf,
                         norm_of(load, shape, "ln_post"))),
        output_(load, last_projection(shape, outputs)),
        port_(load, "audio tower", 1),
        zeros_row_(shape.whole.halved().rows()),
        plane_(load.array<float>("audio plane", zeros_row_ + 1, shape.padded_channels())),
        covered_(load.array<float>("audio covered", zeros_row_, filters_[1].inputs())) {
    for (std::size_t i = 0; i < picks_.size(); ++i)
      picks_[i] =
          load.array<std::int32_t>(fmt::format("audio picks {}", i), zeros_row_, kSide * kSide);
  }

  int max_tokens() const override { return SoundProcessor::kMostTokens; }

  void encode(const Media& media, Matrix output) const override {
    std::vector<float> features(media.content->size() / sizeof(float));
    std::memcpy(features.data(), media.content->data(), sizeof(float) * features.size());
    const int frames = static_cast<int>(features.size()) / shape_.whole.bins;
    require(SoundProcessor::tokens_for(frames) == media.tokens(), "a sound has the wrong length");
    // The last chunk is filled up with zeros, unless it is the only one.
    const Plane chunk{std::min(frames, shape_.whole.frames), shape_.whole.bins};
    features.resize(round_up(frames, chunk.frames) * chunk.bins);
    port_.upload(picks_[0], chunk.halved().neighbours(zeros_row_));
    port_.upload(picks_[1], chunk.halved().halved().neighbours(zeros_row_));
    port_.clear(plane(zeros_row_ + 1).slice_rows(zeros_row_, 1));

    std::vector<int> lengths(ceil_div(media.tokens(), shape_.window), shape_.window);
    lengths.back() -= static_cast<int>(lengths.size()) * shape_.window - media.tokens();
    const layers::FlatBatch batch = stack_.stage(lengths);
    const float* next = features.data();
    for (const layers::Slab& tokens :
         layers::cut_slabs(media.tokens(), SoundProcessor::kChunkTokens))
      embed(chunk, std::exchange(next, next + chunk.rows()), tokens.of(batch.residual));
    stack_(batch);
    for (const layers::Slab& slab : batch.slabs) {
      mix_(slab.step, slab.of(batch.residual), batch.activations(shape_.hidden));
      output_(slab.step, batch.activations(shape_.hidden), slab.of(output));
    }
  }

 private:
  Matrix plane(int rows) const { return rows_at(plane_, rows, shape_.padded_channels()); }

  static Matrix rows_at(float* values, int rows, int columns) {
    return {values, DType::f32, rows, columns, columns};
  }

  void multiply(const Linear& linear, float* input, Matrix output) const {
    for (const layers::Slab& slab : layers::cut_slabs(output.rows, max_rows_))
      linear(slab.step, slab.of(rows_at(input, output.rows, linear.inputs())), slab.of(output));
  }

  void embed(Plane chunk, const float* features, Matrix tokens) const {
    const std::vector<std::int32_t> picks = chunk.neighbours(-1);
    std::vector<float> covered(std::size_t{1} * chunk.halved().rows() * filters_[0].inputs());
    for (std::size_t i = 0; i < picks.size(); ++i) {
      if (picks[i] >= 0)
        covered[i / (kSide * kSide) * filters_[0].inputs() + i % (kSide * kSide)] =
            features[picks[i]];
    }
    port_.upload(covered_, covered);
    for (std::size_t level = 0; level < filters_.size(); ++level) {
      chunk = chunk.halved();
      if (level > 0) {
        gather_({plane(zeros_row_ + 1), picks_[level - 1],
                 rows_at(covered_, chunk.rows() * kSide * kSide, shape_.padded_channels())});
      }
      multiply(filters_[level], covered_, plane(chunk.rows()));
    }
    device_.copy(tokens.data, positions_.data(), sizeof(float) * tokens.rows * tokens.columns);
    multiply(flatten_, plane_, tokens);
  }

  Device& device_;
  AudioShape shape_;
  int max_rows_;
  std::array<Linear, 3> filters_;
  ops::Planned<ops::Gather> gather_;
  Linear flatten_;
  layers::Vector positions_;
  layers::EncoderStack stack_;
  Linear mix_;
  Linear output_;
  layers::SignalPort port_;
  int zeros_row_;  // of the plane, after all others
  float* plane_;
  float* covered_;
  std::array<std::int32_t*, 2> picks_{};
};

}  // namespace

std::unique_ptr<MediaEncoder> build_audio_tower(const Config& audio_config, layers::Loader& load,
                                                int hidden) {
  if (audio_config.size("output_dim") != hidden)
    audio_config.reject("output_dim", fmt::format("but the text model's width is {}", hidden));
  return std::make_unique<AudioTower>(load, AudioShape(audio_config), hidden);
}

}  // namespace keel::models::qwen_omni
