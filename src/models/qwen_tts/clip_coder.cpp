#include "models/qwen_tts/clip_coder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/rounding.h"
#include "layers/flat_batch.h"
#include "models/language_model.h"

namespace keel::models::qwen_tts {
namespace {

using ops::Activate;

const std::string kCoder = "speech_tokenizer.encoder.";
constexpr int kPieceFrames = 32;
constexpr int kRowsInFrame = 2;  // of the transformer

int read_taps(const Config& config, const char* key, int usual) {
  return read_size_up_to(config, key, 64, usual);
}

int read_filters(const Config& config) { return read_size_up_to(config, "num_filters", 512, 64); }

Config checked(const Config& config) {
  if (!config.flag("use_causal_conv", true)) config.reject("use_causal_conv", "but must be true");
  if (config.flag("use_conv_shortcut", false))
    config.reject("use_conv_shortcut", "but must be false");
  if (config.text("pad_mode", "constant") != "constant") config.reject("pad_mode", "not constant");
  for (const char* key : {"audio_channels", "num_semantic_quantizers"}) {
    if (config.size(key, 1) != 1) config.reject(key, "but must be 1");
  }
  return config;
}

layers::SignalConvolution projection_of(layers::Loader& load, const char* which, int inputs,
                                        int outputs) {
  return {
      load,
      {.name = fmt::format("{}quantizer.{}_residual_vector_quantizer.input_proj", kCoder, which),
       .inputs = inputs,
       .outputs = outputs,
       .bias = false}};
}

// Enough for a piece at its widest, and for all of a clip's frames at the end.
layers::SignalBuffer clip_buffer(layers::Loader& load, const char* name, const Config& config,
                                 int frame_samples, int last_values) {
  return {load, name, 1,
          std::max<std::size_t>(std::size_t{kPieceFrames} * frame_samples * read_filters(config),
                                last_values)};
}

}  // namespace

ClipCoder::ClipCoder(layers::Loader& load, const Config& config,
                     const qwen_speech::CodecShape& codec, int most_samples)
    : device_(load.device()),
      groups_(codec.groups),
      codes_(codec.codes),
      frame_samples_(codec.frame_samples()),
      most_frames_(std::max(ceil_div(most_samples, frame_samples_), kPieceFrames) + 1),
      width_(read_size_up_to(config, "vector_quantization_hidden_dimension", 4096, 256)),
      shape_(checked(config),
             {ops::NormKind::layer, static_cast<float>(config.positive("norm_eps", 1e-5))}, 250),
      first_(causal(load, {"", 1, read_filters(config), read_taps(config, "kernel_size", 7)})),
      levels_(read_levels(load, config)),
      last_(causal(load, {"", 2 * levels_.back().channels, shape_.hidden,
                          read_taps(config, "last_kernel_size", 3)})),
      transformer_(shape_.build(load, kCoder + "encoder_transformer.")),
      stream_(load,
              {"clip", 1, kPieceFrames, kPieceFrames, most_frames_, shape_.window, kRowsInFrame,
               slot_values_},
              transformer_),
      halve_(load, {kCoder + "downsample.conv", shape_.hidden, shape_.hidden, 2 * kRowsInFrame, 1,
                    Convolution::Kind::strided, kRowsInFrame, false}),
      projections_{projection_of(load, "semantic", shape_.hidden, width_),
                   projection_of(load, "acoustic", shape_.hidden, width_)},
      activate_(load.select<Activate>({})),
      gather_(load.select<ops::Gather>({shape_.hidden})),
      search_(load, codes_, width_),
      port_(load, "clip frame", most_frames_),
      rows_(clip_buffer(load, "clip rows", config, frame_samples_, most_frames_ * shape_.hidden)),
      inner_(clip_buffer(load, "clip inner", config, frame_samples_, most_frames_ * width_)),
      activated_(clip_buffer(load, "clip activated", config, frame_samples_,
                             kRowsInFrame * most_frames_ * shape_.hidden)),
      transformed_(load, "clip transformed", kRowsInFrame * most_frames_, shape_.hidden),
      picks_(load.array<std::int32_t>("clip picks", most_frames_, kRowsInFrame)),
      found_(load.array<Token>("clip codes", most_frames_, groups_)) {
  read_codebooks(load);
}

// One with no name is the next of the encoder's layers.
ClipCoder::Convolution ClipCoder::causal(layers::Loader& load, Convolution::Spec spec) {
  if (spec.name.empty()) spec.name = fmt::format("{}encoder.layers.{}.conv", kCoder, layers_++);
  spec.is_causal = true;
  spec.slot_values = &slot_values_;
  return {load, spec};
}

// Activations count among the layers too.
std::vector<ClipCoder::Level> ClipCoder::read_levels(layers::Loader& load, const Config& config) {
  const std::vector<int> ratios = qwen_speech::read_rates(config, "upsampling_ratios");
  std::vector<Level> levels;
  int samples = kRowsInFrame;
  for (auto ratio = ratios.rbegin(); ratio != ratios.rend(); samples *= *ratio++) {
    const int channels = read_filters(config) << levels.size();
    const int inner = channels / read_size_up_to(config, "compress", channels, 2);
    std::vector<std::array<Convolution, 2>> blocks;
    for (int dilation = 1;
         std::ssize(blocks) < read_size_up_to(config, "num_residual_layers", 4, 1);
         dilation *= read_size_up_to(config, "dilation_growth_rate", 4, 2)) {
      const std::string at = fmt::format("{}encoder.layers.{}.block.", kCoder, layers_++);
      blocks.push_back(
          {causal(load, {at + "1.conv", channels, inner,
                         read_taps(config, "residual_kernel_size", 3), dilation}),
           causal(load,
                  {.name = at + "3.conv", .inputs = inner, .outputs = channels, .adds = true})});
    }
    ++layers_;
    levels.push_back({channels, inner, *ratio, std::move(blocks),
                      causal(load, {"", channels, 2 * channels, 2 * *ratio, 1,
                                    Convolution::Kind::strided, *ratio})});
  }
  ++layers_;
  if (samples != frame_samples_)
    config.reject("upsampling_ratios", fmt::format("but a frame has {} samples", frame_samples_));
  return levels;
}

// The nearest entry is the one with the largest product, less half of its squared length.
void ClipCoder::read_codebooks(layers::Loader& load) {
  for (int group = 0; group < groups_; ++group) {
    const std::string at =
        fmt::format("{}quantizer.{}_residual_vector_quantizer.layers.{}.codebook.", kCoder,
                    group == 0 ? "semantic" : "acoustic", std::max(group - 1, 0));
    std::vector entries = qwen_speech::read_codebook(load, at, "embed_sum", codes_, width_);
    std::vector<float> offsets(codes_);
    for (std::size_t i = 0; i < entries.size(); ++i)
      offsets[i / width_] -= entries[i] * entries[i] / 2;
    const layers::Weight& table = load.computed_matrix(std::move(entries), width_, at, DType::f32);
    codebooks_.push_back({&table, load.constants(std::move(offsets)), &table});
  }
}

std::vector<Token> ClipCoder::operator()(std::span<const float> samples) {
  const auto count = static_cast<int>(samples.size());
  const int frames = ceil_div(count, frame_samples_);
  for (int frame = 0; frame < frames; frame += kPieceFrames) {
    const int first = frame * frame_samples_;
    encode_piece(samples.subspan(first, std::min(count - first, kPieceFrames * frame_samples_)),
                 frame);
  }
  // The last convolution repeats the rows at both ends, which an extra frame at the start holds.
  const int last_row = ceil_div(count, frame_samples_ / kRowsInFrame) - 1;
  std::vector<std::int32_t> picks(kRowsInFrame * (frames + 1));
  for (int i = 0; i < std::ssize(picks); ++i) picks[i] = std::clamp(i - kRowsInFrame, 0, last_row);
  port_.upload(picks_, picks);
  const layers::Signals signals = port_.lay_out(frames + 1);
  const layers::Signals halves = signals.times(kRowsInFrame);
  gather_({transformed_(halves, shape_.hidden), picks_, activated_(halves, shape_.hidden)});
  halve_(signals, activated_(halves, shape_.hidden), rows_(signals, shape_.hidden));
  quantize(signals, rows_(signals, shape_.hidden), found_);

  std::vector<Token> found(std::size_t{1} * groups_ * (frames + 1));
  device_.download(found.data(), found_, sizeof(Token) * found.size());
  device_.synchronize();
  std::vector<Token> codes;
  for (int frame = 1; frame <= frames; ++frame) {
    for (int group = 0; group < groups_; ++group)
      codes.push_back(found[group * (frames + 1) + frame]);
  }
  return codes;
}

void ClipCoder::encode_piece(std::span<const float> samples, int first_frame) {
  int real_rows = static_cast<int>(samples.size());
  const layers::SignalStreams::Piece piece{0, first_frame, ceil_div(real_rows, frame_samples_)};
  const auto [frames, batch] = stream_.lay_out({&piece, 1});
  layers::Signals signals = frames.times(frame_samples_);
  const auto activate = [&](Matrix input) {
    activate_({Activate::Function::elu, input, activated_(signals, input.columns)});
    return activated_(signals, input.columns);
  };
  port_.clear(inner_(signals, 1));
  device_.upload(inner_(signals, 1).data, samples.data(), samples.size_bytes());
  Matrix rows = rows_(signals, levels_.front().channels);
  first_(signals, inner_(signals, 1), rows);
  for (const Level& level : levels_) {
    for (const auto& [dilated, pointwise] : level.blocks) {
      dilated(signals, activate(rows), inner_(signals, level.inner));
      pointwise(signals, activate(inner_(signals, level.inner)), rows);
    }
    // Each level fills up its own last stride with zeros.
    const Matrix activated = activate(rows);
    if (real_rows < rows.rows) port_.clear(activated.slice_rows(real_rows, rows.rows - real_rows));
    signals = signals.over(level.stride);
    real_rows = ceil_div(real_rows, level.stride);
    rows = rows_(signals, 2 * level.channels);
    level.downsample(signals, activated, rows);
  }
  const Matrix hidden =
      transformed_(signals, shape_.hidden).slice_rows(kRowsInFrame * first_frame, signals.rows());
  last_(signals, activate(rows), hidden);
  transformer_(batch, hidden);
  device_.synchronize();
}

// Each group after the second codes what the ones before it left over.
void ClipCoder::quantize(const layers::Signals& signals, Matrix frames, Token* codes) const {
  const Matrix left = inner_(signals, width_);
  for (int group = 0; group < groups_; ++group, codes += left.rows) {
    if (group < 2) projections_[group](signals, frames, left);
    search_(codebooks_[group], left, codes);
  }
}

}  // namespace keel::models::qwen_tts
