#include "models/qwen_speech/vocoder.h"

#include <fmt/core.h>
#include <ranges>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/rounding.h"

namespace keel::models::qwen_speech {
namespace {

using Function = ops::Activate::Function;
using FilterKind = layers::SignalConvolution::Kind;

constexpr int kTaps = 7;
constexpr int kWidening = 4;
constexpr ops::NormSpec kConvNextNorm{ops::NormKind::layer, 1e-6F};

// The most that a frame becomes at any level.
std::size_t frame_values(const CodecShape& shape) {
  std::size_t rows = 1;
  for (const int rate : shape.first_rates) rows *= rate;
  std::size_t most = rows * std::max(kWidening * shape.latent, shape.first_channels);
  for (std::size_t i = 0; i < shape.rates.size(); ++i)
    most = std::max(most, (rows *= shape.rates[i]) * (shape.first_channels >> (i + 1)));
  return most;
}

}  // namespace

Vocoder::Vocoder(layers::Loader& load, const CodecShape& shape, int max_frames,
                 std::size_t& slot_values)
    : slot_values_(&slot_values),
      first_channels_(shape.first_channels),
      activate_(load.select<ops::Activate>({})),
      normalize_(load.select<ops::Norm>({kConvNextNorm, shape.latent})),
      rows_(load, "vocoder rows", max_frames, frame_values(shape)),
      inner_(load, "vocoder inner", max_frames, frame_values(shape)),
      activated_(load, "vocoder activated", max_frames, frame_values(shape)) {
  for (int index = 0; index < std::ssize(shape.first_rates); ++index)
    conv_nexts_.push_back(conv_next(load, shape, index));
  first_ = causal(load, {shape.root + "decoder.0.conv", shape.latent, first_channels_, kTaps});
  const auto count = static_cast<int>(shape.rates.size());
  for (int index = 0; index < count; ++index) levels_.push_back(level_of(load, shape, index));
  last_ = snaked(load, fmt::format("{}decoder.{}", shape.root, count + 1),
                 {fmt::format("{}decoder.{}.conv", shape.root, count + 2), first_channels_ >> count,
                  1, kTaps});
}

Vocoder::Convolution Vocoder::causal(layers::Loader& load, Convolution::Spec spec) const {
  spec.is_causal = true;
  spec.start = lost_rows_;
  spec.slot_values = slot_values_;
  return {load, spec};
}

// Both of a snake's parameters are stored as logarithms.
Vocoder::Snaked Vocoder::snaked(layers::Loader& load, const std::string& snake,
                                Convolution::Spec spec) const {
  std::vector<float> constants;
  for (const float alpha : load.read({snake + ".alpha", spec.inputs, 1, TensorRole::bias}))
    constants.push_back(static_cast<float>(std::exp(double{alpha}) / std::numbers::pi));
  for (const float beta : load.read({snake + ".beta", spec.inputs, 1, TensorRole::bias}))
    constants.push_back(1 / (std::exp(beta) + 1e-9F));
  return {load.constants(std::move(constants)), causal(load, std::move(spec))};
}

Vocoder::ConvNext Vocoder::conv_next(layers::Loader& load, const CodecShape& shape,
                                     int index) const {
  const std::string at = fmt::format("{}upsample.{}.", shape.root, index);
  const int rate = shape.first_rates[index];
  const int width = shape.latent;
  return {rate,
          causal(load, {at + "0.conv", width, width, rate, 1, FilterKind::transposed, rate}),
          causal(load, {at + "1.dwconv.conv", width, width, kTaps, 1, FilterKind::depthwise}),
          {load, at + "1.norm", kConvNextNorm, width},
          {load, {at + "1.pwconv1", width, kWidening * width, 1, 1, FilterKind::linear}},
          {load,
           {.name = at + "1.pwconv2",
            .inputs = kWidening * width,
            .outputs = width,
            .kind = FilterKind::linear,
            .adds = true,
            .scales = load.read({at + "1.gamma", width, 1, TensorRole::bias})}}};
}

Vocoder::Level Vocoder::level_of(layers::Loader& load, const CodecShape& shape, int index) {
  const std::string at = fmt::format("{}decoder.{}.block.", shape.root, index + 1);
  const int rate = shape.rates[index];
  const int width = first_channels_ >> (index + 1);
  Level level{rate, snaked(load, at + "0",
                           {at + "1.conv", first_channels_ >> index, width, 2 * rate, 1,
                            FilterKind::transposed, rate})};
  if (shape.kind == CodecShape::Kind::omni) lost_rows_ = (lost_rows_ + 1) * rate;
  for (const int dilation : {1, 3, 9}) {
    const std::string unit = fmt::format("{}{}.", at, level.units.size() + 2);
    level.units.push_back(
        {snaked(load, unit + "act1", {unit + "conv1.conv", width, width, kTaps, dilation}),
         snaked(load, unit + "act2",
                {.name = unit + "conv2.conv", .inputs = width, .outputs = width, .adds = true})});
  }
  return level;
}

int Vocoder::reach() const {
  int rows = last_.value().convolve.reach();
  for (const auto& level : std::views::reverse(levels_)) {
    for (const auto& unit : level.units) rows += unit[0].convolve.reach();
    rows = ceil_div(rows, level.rate) + level.upsample.convolve.reach();
  }
  rows += first_.value().reach();
  for (const auto& block : std::views::reverse(conv_nexts_))
    rows = ceil_div(rows + block.mix.reach(), block.rate);
  return rows;
}

void Vocoder::run(const Snaked& step, const layers::Signals& signals, Matrix input,
                  Matrix output) const {
  const Matrix activated = activated_(signals, input.columns);
  activate_({Function::snake, input, activated, 1, false, step.snake.data()});
  step.convolve(signals, activated, output);
}

Matrix Vocoder::operator()(layers::Signals signals, Matrix frames) const {
  const int latent = frames.columns;
  // A block's result lies in `inner_`, from which the next convolution may write to `rows_`.
  for (const ConvNext& block : conv_nexts_) {
    const layers::Signals finer = signals.times(block.rate);
    const Matrix upsampled = rows_(finer, latent);
    block.upsample(signals, frames, upsampled);
    signals = finer;
    frames = inner_(signals, latent);
    const Matrix wide = activated_(signals, kWidening * latent);
    block.mix(signals, upsampled, frames);
    normalize_({block.norm.weights(), frames, frames});
    block.widen(signals, frames, wide);
    activate_({Function::gelu, wide, wide});
    activate_({Function::identity, upsampled, frames});
    block.narrow(signals, wide, frames);
  }
  Matrix rows = rows_(signals, first_channels_);
  first_.value()(signals, frames, rows);
  for (const Level& level : levels_) {
    const Matrix finer = rows_(signals.times(level.rate), rows.columns / 2);
    run(level.upsample, signals, std::exchange(rows, finer), finer);
    signals = signals.times(level.rate);
    const Matrix inner = inner_(signals, rows.columns);
    for (const auto& [dilated, pointwise] : level.units) {
      run(dilated, signals, rows, inner);
      run(pointwise, signals, inner, rows);
    }
  }
  const Matrix samples = inner_(signals, 1);
  run(last_.value(), signals, rows, samples);
  return samples;
}

}  // namespace keel::models::qwen_speech
