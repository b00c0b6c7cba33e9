#include "models/vits/hifi_gan.h"

#include "base/rounding.h"

namespace keel::models::vits {
namespace {

constexpr int kEndTaps = 7;
constexpr float kLastSlope = 0.01F;

// The most that a frame becomes at any level.
std::size_t frame_values(const Shape& shape) {
  std::size_t most = shape.first_channels;
  std::size_t rows = 1;
  for (std::size_t i = 0; i < shape.rates.size(); ++i)
    most = std::max(most, (rows *= shape.rates[i]) * (shape.first_channels >> (i + 1)));
  return most;
}

}  // namespace

HifiGan::Level HifiGan::level_of(Loader& load, const Shape& shape, int index) {
  const int channels = shape.first_channels >> (index + 1);
  Level level{shape.rates[index],
              channels,
              {load,
               {.name = fmt::format("decoder.upsampler.{}", index),
                .inputs = shape.first_channels >> index,
                .outputs = channels,
                .taps = shape.rate_taps[index],
                .kind = Convolution::Kind::transposed,
                .stride = shape.rates[index],
                .slope = shape.slope}}};
  for (std::size_t kind = 0; kind < shape.block_taps.size(); ++kind) {
    Block& block = level.blocks.emplace_back();
    for (const int dilation : shape.block_dilations[kind]) {
      const auto convolution = [&](const char* list, int apart, bool adds) {
        return Convolution(
            load, {.name = fmt::format("decoder.resblocks.{}.{}.{}",
                                       index * shape.block_taps.size() + kind, list, block.size()),
                   .inputs = channels,
                   .outputs = channels,
                   .taps = shape.block_taps[kind],
                   .dilation = apart,
                   .slope = shape.slope,
                   .adds = adds});
      };
      block.push_back(shape.has_short_blocks ? Step{convolution("convs", dilation, false)}
                                             : Step{convolution("convs1", dilation, false),
                                                    convolution("convs2", 1, true)});
    }
  }
  return level;
}

HifiGan::HifiGan(Loader& load, const Shape& shape, int max_rows, bool reverses_inputs)
    : first_channels_(shape.first_channels),
      first_(load, {.name = "decoder.conv_pre",
                    .inputs = shape.latent,
                    .outputs = first_channels_,
                    .taps = kEndTaps,
                    .reverses_inputs = reverses_inputs}),
      voice_(load, shape, {.name = "decoder.cond", .outputs = first_channels_}),
      last_(load, {.name = "decoder.conv_post",
                   .inputs = first_channels_ >> shape.rates.size(),
                   .outputs = 1,
                   .taps = kEndTaps,
                   .bias = false,
                   .slope = kLastSlope}),
      activate_(load.select<ops::Activate>({})),
      mean_(load, "vocoder mean", max_rows, frame_values(shape)),
      upsampled_(load, "vocoder level", max_rows, frame_values(shape)),
      block_(load, "vocoder block", max_rows, frame_values(shape)),
      inner_(load, "vocoder inner", max_rows, frame_values(shape)) {
  for (int index = 0; index < std::ssize(shape.rates); ++index) {
    levels_.push_back(level_of(load, shape, index));
    frame_samples_ *= shape.rates[index];
  }
}

int HifiGan::reach() const {
  int rows = last_.reach();
  for (std::size_t i = levels_.size(); i-- > 0;) {
    const Level& level = levels_[i];
    int widest = 0;
    for (const Block& block : level.blocks) {
      int own = 0;
      for (const Step& step : block)
        own += step[0].reach() + (step.size() > 1 ? step[1].reach() : 0);
      widest = std::max(widest, own);
    }
    rows = ceil_div(rows + widest, level.rate) + level.upsample.reach();
  }
  return rows + first_.reach();
}

void HifiGan::run_block(const Block& block, const Signals& signals, Matrix rows) const {
  const Matrix inner = inner_(signals, rows.columns);
  for (const Step& step : block) {
    step[0](signals, rows, inner);
    step.size() > 1 ? step[1](signals, inner, rows)
                    : activate_({Function::identity, inner, rows, 1, true});
  }
}

Matrix HifiGan::operator()(const VoicedPort& port, Signals signals, Matrix frames) const {
  Matrix mean = mean_(signals, first_channels_);
  first_(signals, frames, mean);
  voice_(signals, port.embedded_voices(), mean);
  for (const Level& level : levels_) {
    const Matrix upsampled = upsampled_(signals.times(level.rate), level.channels);
    level.upsample(signals, mean, upsampled);
    signals = signals.times(level.rate);
    mean = mean_(signals, level.channels);
    const Matrix rows = block_(signals, level.channels);
    for (const Block& block : level.blocks) {
      activate_({Function::identity, upsampled, rows});
      run_block(block, signals, rows);
      activate_({Function::identity, rows, mean, 1 / static_cast<float>(level.blocks.size()),
                 &block != level.blocks.data()});
    }
  }
  const Matrix samples = inner_(signals, 1);
  last_(signals, mean, samples);
  activate_({Function::tanh, samples, samples});
  return samples;
}

}  // namespace keel::models::vits
