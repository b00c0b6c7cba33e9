#include "models/qwen_tts/speaker_encoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/language_model.h"

namespace keel::models::qwen_tts {
namespace {

using Function = ops::Activate::Function;

constexpr int kWidestFeatures = 1 << 13;

std::vector<int> read_list(const Config& config, const char* key, std::vector<int> usual,
                           int most) {
  const std::vector<int> sizes = config.has(key) ? config.indices(key) : std::move(usual);
  if (sizes.size() < 3 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > most)
    config.reject(key, fmt::format("but must list 3 or more sizes from 1 to {}", most));
  return sizes;
}

layers::SignalConvolution mirroring(layers::Loader& load, const std::string& name, int inputs,
                                    int outputs, int taps = 1, int dilation = 1) {
  return {load,
          {.name = "speaker_encoder." + name,
           .inputs = inputs,
           .outputs = outputs,
           .taps = taps,
           .dilation = dilation,
           .mirrors = true}};
}

}  // namespace

SpeakerEncoder::Shape::Shape(const Config& config)
    : channels(read_list(config, "enc_channels", {512, 512, 512, 512, 1536}, kWidestFeatures)),
      taps(read_list(config, "enc_kernel_sizes", {5, 3, 3, 3, 1}, 9)),
      dilations(read_list(config, "enc_dilations", {1, 2, 3, 4, 1}, 8)),
      bins(read_size_up_to(config, "mel_dim", channels.back(), 128)),
      splits(read_size_up_to(config, "enc_res2net_scale", channels[0], 8)),
      squeezed(read_size_up_to(config, "enc_se_channels", channels.back(), 128)),
      attending(read_size_up_to(config, "enc_attention_channels", channels.back(), 128)) {
  const auto blocks = static_cast<int>(channels.size()) - 2;
  if (taps.size() != channels.size() || dilations.size() != channels.size() ||
      std::count(channels.begin(), channels.end() - 1, channels[0]) != blocks + 1 ||
      channels.back() != blocks * channels[0] || channels[0] % splits != 0) {
    config.reject("enc_channels", "which does not fit the encoder's other sizes");
  }
}

SpeakerEncoder::SpeakerEncoder(layers::Loader& load, const Config& config, int outputs,
                               int sample_rate, int most_samples)
    : shape_(config),
      outputs_(outputs),
      max_rows_(most_samples / kHop),
      mel_(shape_.bins, sample_rate),
      first_(mirroring(load, "blocks.0.conv", shape_.bins, shape_.channels[0], shape_.taps[0],
                       shape_.dilations[0])),
      join_(mirroring(load, "mfa.conv", shape_.channels.back(), shape_.channels.back(),
                      shape_.taps.back(), shape_.dilations.back())),
      attend_(mirroring(load, "asp.tdnn.conv", 3 * shape_.channels.back(), shape_.attending)),
      weigh_(mirroring(load, "asp.conv", shape_.attending, shape_.channels.back())),
      last_(mirroring(load, "fc", 2 * shape_.channels.back(), outputs)),
      activate_(load.select<ops::Activate>({})),
      measure_(load.select<ops::Moments>({})),
      port_(load, "speaker", max_rows_),
      one_port_(load, "speaker row", 1),
      joined_(load, "speaker joined", max_rows_, shape_.channels.back()),
      wide_(load, "speaker wide", max_rows_, 3UL * shape_.channels.back()),
      left_(load, "speaker left", max_rows_, shape_.channels.back()),
      right_(load, "speaker right", max_rows_, shape_.channels[0]),
      moments_(load, "speaker moments", 2, shape_.channels.back()),
      small_(load, "speaker small", 1, std::max(shape_.squeezed, outputs)) {
  if (config.size("sample_rate", sample_rate) != sample_rate)
    config.reject("sample_rate", fmt::format("but the codec's is {}", sample_rate));
  for (int index = 1; index + 1 < std::ssize(shape_.channels); ++index)
    blocks_.push_back(block_of(load, index));
}

SpeakerEncoder::Block SpeakerEncoder::block_of(layers::Loader& load, int index) const {
  const std::string at = fmt::format("blocks.{}.", index);
  const int width = shape_.channels[0];
  Block block{mirroring(load, at + "tdnn1.conv", width, width),
              {},
              mirroring(load, at + "tdnn2.conv", width, width),
              mirroring(load, at + "se_block.conv1", width, shape_.squeezed),
              mirroring(load, at + "se_block.conv2", shape_.squeezed, width)};
  for (int split = 0; split + 1 < shape_.splits; ++split) {
    block.chain.push_back(mirroring(load, fmt::format("{}res2net_block.blocks.{}.conv", at, split),
                                    width / shape_.splits, width / shape_.splits,
                                    shape_.taps[index], shape_.dilations[index]));
  }
  return block;
}

std::vector<float> SpeakerEncoder::operator()(std::span<const float> samples) const {
  const std::vector<float> features = mel_.compute(samples);
  const layers::Signals signals = port_.lay_out(static_cast<int>(features.size()) / shape_.bins);
  port_.upload(left_(signals, shape_.bins).row<float>(0), features);
  const int width = shape_.channels[0];
  const Matrix joined = joined_(signals, shape_.channels.back());
  Matrix input = wide_(signals, width);
  rectify(first_, signals, left_(signals, shape_.bins), input);
  for (int index = 0; index < std::ssize(blocks_); ++index) {
    const Matrix output = joined.slice_columns(index * width, width);
    run(blocks_[index], signals, std::exchange(input, output), output);
  }
  pool(signals, joined);
  const layers::Signals one = one_port_.lay_out(1);
  last_(one, moments_(one, 2 * joined.columns), small_(one, outputs_));
  return port_.download(small_(one, outputs_));
}

void SpeakerEncoder::rectify(const Convolution& convolve, const layers::Signals& signals,
                             Matrix input, Matrix output) const {
  convolve(signals, input, output);
  activate_({Function::relu, output, output});
}

// Each split of the channels also takes the result of the one before.
void SpeakerEncoder::run(const Block& block, const layers::Signals& signals, Matrix input,
                         Matrix output) const {
  const Matrix entered = left_(signals, input.columns);
  const Matrix chained = right_(signals, input.columns);
  const int each = input.columns / shape_.splits;
  const auto split = [&](Matrix rows, int index) { return rows.slice_columns(index * each, each); };
  rectify(block.enter, signals, input, entered);
  activate_({Function::identity, split(entered, 0), split(chained, 0)});
  for (int i = 1; i < shape_.splits; ++i) {
    if (i > 1) activate_({Function::identity, split(chained, i - 1), split(entered, i), 1, true});
    rectify(block.chain[i - 1], signals, split(entered, i), split(chained, i));
  }
  rectify(block.leave, signals, chained, output);

  const layers::Signals one = one_port_.lay_out(1);
  const Matrix gates = moments_(one, input.columns);
  measure_({output, {}, gates.row<float>(0)});
  rectify(block.squeeze, one, gates, small_(one, shape_.squeezed));
  block.excite(one, small_(one, shape_.squeezed), gates);
  activate_({Function::excited, output, output, 1, false, gates.row<float>(0)});
  activate_({Function::identity, input, output, 1, true});
}

// Leaves the moments under weights that each row gets beside the plain ones.
void SpeakerEncoder::pool(const layers::Signals& signals, Matrix rows) const {
  const Matrix wide = wide_(signals, 3 * rows.columns);
  const Matrix values = wide.slice_columns(0, rows.columns);
  rectify(join_, signals, rows, values);
  Matrix repeated = moments_(signals, 2 * rows.columns);
  repeated.stride = 0;
  measure_({values, {}, repeated.row<float>(0)});
  activate_({Function::identity, repeated, wide.slice_columns(rows.columns, repeated.columns)});
  const Matrix attending = left_(signals, shape_.attending);
  rectify(attend_, signals, wide, attending);
  activate_({Function::tanh, attending, attending});
  weigh_(signals, attending, rows);
  measure_({values, rows, repeated.row<float>(0)});
}

}  // namespace keel::models::qwen_tts
