#include "models/cosyvoice/generator.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/cosyvoice/fourier.h"
#include "models/cosyvoice/shape.h"

namespace keel::models::cosyvoice {
namespace {

using Filter = layers::SignalConvolution::Spec;
using Function = ops::Activate::Function;

struct LevelShape {
  int stride;
  int taps;
  int source_taps;
};
constexpr LevelShape kLevels[] = {{8, 16, 7}, {5, 11, 7}, {3, 7, 11}};
constexpr int kSpectrumRate = kMelSamples / kFourierHop;
constexpr int kPitchLayers = 5;

enum Buffer { summed, upsampled, branch, snaked, convolved, buffers };

// Repeating each row and then convolving is one transposed convolution, with fewer products.
Filter folding_repeats(layers::Loader& load, Filter spec, int stride) {
  const std::vector stored = layers::SignalConvolution::read_filter(load, spec);
  const int taps = std::exchange(spec.taps, spec.taps + stride - 1);
  spec.kind = layers::SignalConvolution::Kind::transposed;
  spec.stride = stride;
  spec.filter.resize(std::size_t{1} * spec.inputs * spec.outputs * spec.taps);
  for (int pair = 0; pair < spec.inputs * spec.outputs; ++pair) {
    float* to = &spec.filter[(pair % spec.inputs * spec.outputs + pair / spec.inputs) * spec.taps];
    for (int tap = 0; tap < taps; ++tap) {
      for (int copy = 0; copy < stride; ++copy)
        to[taps - 1 - tap + copy] += stored[pair * taps + tap];
    }
  }
  return spec;
}

layers::Vector read_snake(layers::Loader& load, const std::string& name, int channels) {
  std::vector values = load.read({name + ".alpha", channels, 1, TensorRole::gain});
  for (int i = 0; i < channels; ++i) {
    values.push_back(1 / (values[i] + 1e-9F));
    values[i] /= std::numbers::pi_v<float>;
  }
  return load.constants(std::move(values));
}

}  // namespace

Generator::Generator(layers::Loader& load)
    : channels_(read_axis(load, "hift.conv_pre.bias", 0, 512, 32)),
      pitch_channels_(read_axis(load, "hift.f0_predictor.condnet.0.bias", 0, 512)),
      first_(load, {.name = "hift.conv_pre",
                    .inputs = kMelBins,
                    .outputs = channels_,
                    .taps = kRowsAhead,
                    .before = 0}),
      last_(load, {.name = "hift.conv_post",
                   .inputs = channels_ >> std::size(kLevels),
                   .outputs = kFourierColumns,
                   .taps = 7,
                   .slope = 0.01F,
                   .is_causal = true}),
      activate_(load.select<ops::Activate>({})),
      gather_(load.select<ops::Gather>({channels_ >> std::size(kLevels)})) {
  // An error in the pitch adds up in the phase, so these stay in fp32.
  for (int layer = 0; layer < kPitchLayers; ++layer) {
    pitch_.emplace_back(load, Filter{.name = fmt::format("hift.f0_predictor.condnet.{}", 2 * layer),
                                     .inputs = layer == 0 ? kMelBins : pitch_channels_,
                                     .outputs = pitch_channels_,
                                     .taps = layer == 0 ? 4 : 3,
                                     .before = layer == 0 ? 0 : 2,
                                     .is_fp32 = true});
  }
  pitch_.emplace_back(load, Filter{.name = "hift.f0_predictor.classifier",
                                   .inputs = pitch_channels_,
                                   .outputs = 1,
                                   .kind = Convolution::Kind::linear,
                                   .is_fp32 = true});
  const auto reach_of = [](const Block& block) {
    double rows = 0;
    for (const Snaked& step : block) rows += step.convolve.reach();
    return rows;
  };
  double reach = 0;
  for (int rate = 1; const LevelShape& shape : kLevels) {
    const Level& level = levels_.emplace_back(
        read_level(load, static_cast<int>(levels_.size()), rate * shape.stride));
    reach += 1.0 * level.upsample.reach() / rate;
    rate *= shape.stride;
    reach =
        std::max(reach, 1 + reach_of(level.source) / rate) + reach_of(level.blocks.back()) / rate;
  }
  // One more covers the last convolution, the late row and the windows.
  reach_ = static_cast<int>(std::ceil(reach)) + 1;
}

void Generator::reserve(layers::Loader& load, int max_rows) {
  const int widest =
      std::max(kSpectrumRate * std::max(levels_.back().channels, kFourierColumns), pitch_channels_);
  for (int number = 0; number < buffers; ++number)
    buffers_.emplace_back(load, fmt::format("vocoder {}", number), max_rows, widest);
}

auto Generator::read_block(layers::Loader& load, const std::string& root, int channels, int taps)
    -> Block {
  Block block;
  for (int pair = 0; pair < 3; ++pair) {
    for (const int half : {1, 2}) {
      block.push_back(
          {read_snake(load, fmt::format("{}.activations{}.{}", root, half, pair), channels),
           {load,
            {.name = fmt::format("{}.convs{}.{}", root, half, pair),
             .inputs = channels,
             .outputs = channels,
             .taps = taps,
             .dilation = half == 1 ? 2 * pair + 1 : 1,
             .adds = half == 2,
             .is_causal = true}}});
    }
  }
  return block;
}

auto Generator::read_level(layers::Loader& load, int index, int rate) const -> Level {
  const LevelShape& shape = kLevels[index];
  const int channels = channels_ >> (index + 1);
  const int stride = kSpectrumRate / rate;
  Level level{shape.stride,
              channels,
              {load, folding_repeats(load,
                                     {.name = fmt::format("hift.ups.{}", index),
                                      .inputs = 2 * channels,
                                      .outputs = channels,
                                      .taps = shape.taps,
                                      .slope = 0.1F,
                                      .is_causal = true},
                                     shape.stride)},
              {load,
               {.name = fmt::format("hift.source_downs.{}", index),
                .inputs = kFourierColumns,
                .outputs = channels,
                .taps = stride == 1 ? 1 : 2 * stride,
                .kind = Convolution::Kind::strided,
                .stride = stride,
                .before = stride - 1}},
              read_block(load, fmt::format("hift.source_resblocks.{}", index), channels,
                         shape.source_taps)};
  for (int number = 3 * index; const int taps : {3, 7, 11})
    level.blocks.push_back(
        read_block(load, fmt::format("hift.resblocks.{}", number++), channels, taps));
  return level;
}

Matrix Generator::buffer(int number, const layers::Signals& signals, int columns) const {
  return buffers_[number](signals, columns);
}

Matrix Generator::pitches(const layers::Signals& signals, Matrix mel) const {
  Matrix rows = mel;
  for (int layer = 0; layer < kPitchLayers; ++layer) {
    pitch_[layer](signals, rows, buffer(convolved, signals, pitch_channels_));
    rows = buffer(snaked, signals, pitch_channels_);
    activate_({Function::elu, buffer(convolved, signals, pitch_channels_), rows});
  }
  pitch_.back()(signals, rows, buffer(summed, signals, 1));
  return buffer(summed, signals, 1);
}

void Generator::run_block(const Block& block, const layers::Signals& signals, Matrix rows) const {
  const Matrix activated = buffer(snaked, signals, rows.columns);
  Matrix input = rows;
  Matrix output = buffer(convolved, signals, rows.columns);
  for (const auto& [snake, convolve] : block) {
    activate_({.function = Function::snake,
               .input = input,
               .output = activated,
               .by_column = snake.data()});
    convolve(signals, activated, output);
    std::swap(input, output);
  }
}

Matrix Generator::operator()(const layers::Signals& mel_signals, Matrix mel, Matrix source,
                             const std::int32_t* late) const {
  layers::Signals signals = mel_signals;
  Matrix rows = buffer(summed, signals, channels_);
  first_(signals, mel, rows);
  for (const Level& level : levels_) {
    const bool is_late = &level == &levels_.back();
    const layers::Signals coarse = std::exchange(signals, signals.times(level.stride));
    const Matrix input = buffer(upsampled, signals, level.channels);
    const Matrix own = buffer(branch, signals, level.channels);
    level.upsample(coarse, rows, is_late ? own : input);
    if (is_late) gather_({own, late, input});
    level.narrow_source(signals, source, own);
    run_block(level.source, signals, own);
    activate_({Function::identity, own, input, 1, true});
    rows = buffer(summed, signals, level.channels);
    for (const Block& block : level.blocks) {
      activate_({Function::identity, input, own});
      run_block(block, signals, own);
      activate_({Function::identity, own, rows, 1 / static_cast<float>(level.blocks.size()),
                 &block != level.blocks.data()});
    }
  }
  last_(signals, rows, buffer(convolved, signals, kFourierColumns));
  activate_({Function::polar, buffer(convolved, signals, kFourierColumns),
             buffer(summed, signals, kFourierColumns)});
  return buffer(summed, signals, kFourierColumns);
}

}  // namespace keel::models::cosyvoice
