#include "models/cosyvoice/speaker_encoder.h"

#include <cmath>
#include <numeric>

#include "base/rounding.h"
#include "models/cosyvoice/shape.h"

namespace keel::models::cosyvoice {
namespace {

using layers::Plane;
using layers::PlaneConvolution;

const std::string kCamHead = "campplus.head.";
const std::string kCamBody = "campplus.xvector.";
constexpr int kHeadChannels = 32;
constexpr int kLastBins = kMelBins / 8;
constexpr int kMostBankFrames = 4 * kMostClipTokens;
constexpr int kContextRows = 100;
constexpr int kMostContexts = kMostBankFrames / 2 / kContextRows;

PlaneConvolution head_convolution(layers::Loader& load, const std::string& name, bool adds = false,
                                  int inputs = kHeadChannels, int side = 3) {
  return {load,
          {.name = kCamHead + name,
           .inputs = inputs,
           .outputs = kHeadChannels,
           .side = side,
           .has_frames = false,
           .adds = adds,
           .is_turned = true}};
}

// The stored filter has its inputs by channel and then by bin, and a line has them the other way.
layers::SignalConvolution entrance(layers::Loader& load, int outputs) {
  layers::SignalConvolution::Spec spec{.name = kCamBody + "tdnn.linear",
                                       .inputs = kHeadChannels * kLastBins,
                                       .outputs = outputs,
                                       .taps = 5,
                                       .kind = layers::SignalConvolution::Kind::strided,
                                       .stride = 2,
                                       .before = 2};
  const std::vector stored = layers::SignalConvolution::read_filter(load, spec);
  for (int i = 0; i < outputs * spec.inputs; ++i) {
    const int input = i % spec.inputs;
    const int from = i - input + input % kHeadChannels * kLastBins + input / kHeadChannels;
    std::copy_n(&stored[from * spec.taps], spec.taps, std::back_inserter(spec.filter));
  }
  return {load, spec};
}

// Every factor, and then every offset.
std::vector<float> read_batch_norm(layers::Loader& load, const std::string& module, int channels,
                                   bool is_affine) {
  const auto read = [&](const char* name, TensorRole role) {
    return load.read({module + ".batchnorm." + name, channels, 1, role});
  };
  const std::vector means = read("running_mean", TensorRole::bias);
  const std::vector variances = read("running_var", TensorRole::gain);
  std::vector norm = is_affine ? read("weight", TensorRole::gain) : std::vector<float>(channels, 1);
  const std::vector biases =
      is_affine ? read("bias", TensorRole::bias) : std::vector<float>(channels);
  for (int i = 0; i < channels; ++i) {
    norm[i] /= std::sqrt(variances[i] + 1e-5F);
    norm.push_back(biases[i] - means[i] * norm[i]);
  }
  return norm;
}

Plane every_other_bin(Plane plane) {
  plane.size.width /= 2;
  plane.values.rows /= 2;
  plane.values.stride *= 2;
  return plane;
}

}  // namespace

SpeakerEncoder::SpeakerEncoder(layers::Loader& load)
    : bank_(kMelBins),
      first_channels_(read_axis(load, kCamBody + "tdnn.linear.weight", 0, 128, 16)),
      inner_(read_axis(load, kCamBody + "block1.tdnnd1.linear1.weight", 0, 128, 16)),
      growth_(read_axis(load, kCamBody + "block1.tdnnd1.cam_layer.linear_local.weight", 0, 32, 8)),
      channels_(first_channels_),
      head_start_(head_convolution(load, "conv1", false, 1)),
      head_end_(head_convolution(load, "conv2")),
      enter_(entrance(load, first_channels_)),
      activate_(load.select<ops::Activate>({})),
      pool_(load.select<ops::ContextMeans>({})),
      measure_(load.select<ops::Moments>({})),
      port_(load, "speaker", kMostBankFrames / 2),
      narrowed_(load, "speaker narrowed", kMostBankFrames / 2, inner_),
      means_(load, "speaker means", kMostContexts, inner_),
      squeezed_(load, "speaker squeezed", kMostContexts, inner_ / 2),
      gates_(load, "speaker gates", kMostContexts, growth_) {
  for (const std::string at : {"layer1.0.", "layer1.1.", "layer2.0.", "layer2.1."}) {
    head_.push_back(
        {head_convolution(load, at + "conv1"), head_convolution(load, at + "conv2", true)});
    if (at.ends_with(".0."))
      head_.back().shortcut = head_convolution(load, at + "shortcut.0", false, kHeadChannels, 1);
  }
  for (const auto& [layers, dilation] : {std::pair(12, 1), {24, 2}, {16, 2}})
    blocks_.push_back(read_block(load, static_cast<int>(blocks_.size()) + 1, layers, dilation));
  const std::string last = kCamBody + "dense.linear.weight";
  const int outputs = read_axis(load, last, 0, 192);
  last_weight_ = load.read({.name = last,
                            .rows = outputs,
                            .columns = 2 * channels_,
                            .shape = {outputs, 2 * channels_, 1}});
  last_norm_ = read_batch_norm(load, kCamBody + "dense.nonlinear", outputs, false);
  for (int number = 0; float*& plane : planes_) {
    plane = load.array<float>(fmt::format("speaker plane {}", number++), kMostBankFrames,
                              std::max(kMelBins * kHeadChannels, widest_));
  }
}

auto SpeakerEncoder::read_block(layers::Loader& load, int number, int layers, int dilation)
    -> DenseBlock {
  const auto transit = [&](const std::string& norm, const std::string& linear, int outputs,
                           bool bias) {
    return Transit{channels_,
                   load.constants(read_batch_norm(load, norm, channels_, true)),
                   {load, {.name = linear, .inputs = channels_, .outputs = outputs, .bias = bias}}};
  };
  std::vector<DenseLayer> dense;
  for (; std::ssize(dense) < layers; channels_ += growth_) {
    const std::string at = fmt::format("{}block{}.tdnnd{}.", kCamBody, number, dense.size() + 1);
    dense.push_back({transit(at + "nonlinear1", at + "linear1", inner_, true),
                     {load,
                      {.name = at + "cam_layer.linear_local",
                       .inputs = inner_,
                       .outputs = growth_,
                       .taps = 3,
                       .dilation = dilation,
                       .bias = false}},
                     {load, {at + "cam_layer.linear1", inner_, inner_ / 2}},
                     {load,
                      {.name = at + "cam_layer.linear2",
                       .inputs = inner_ / 2,
                       .outputs = growth_,
                       .slope = 0}}});
  }
  widest_ = std::max(widest_, round_up(channels_, 16));
  // The last has its bias from the batch norm after it.
  const std::string at = fmt::format("{}transit{}.", kCamBody, number);
  DenseBlock block{std::move(dense),
                   transit(at + "nonlinear", at + "linear", channels_ / 2, number == 3)};
  channels_ /= 2;
  return block;
}

void SpeakerEncoder::rectify(Matrix input, Matrix output) const {
  activate_({ops::Activate::Function::relu, input, output});
}

// Returns a row for each frame, in the first plane's memory. A stride over the bins is taken after
// the convolution.
Matrix SpeakerEncoder::run_head(const std::vector<float>& features) const {
  const auto frames = static_cast<int>(features.size() / kMelBins);
  int bins = kMelBins;
  const auto plane = [&](int number, int channels = kHeadChannels) {
    return Plane::in(planes_[number], {bins, frames}, {0, frames}, channels);
  };
  port_.upload(planes_[1], features);
  head_start_(plane(1, 1), plane(0));
  rectify(plane(0).values, plane(0).values);
  for (const auto& [first, second, shortcut] : head_) {
    const Plane input = plane(0);
    const Plane whole = plane(2);
    first(input, whole);
    if (shortcut) bins /= 2;
    rectify((shortcut ? every_other_bin(whole) : whole).values, plane(1).values);
    const Plane sum = shortcut ? plane(2) : input;
    if (shortcut) (*shortcut)(every_other_bin(input), sum);
    second(plane(1), sum);
    rectify(sum.values, plane(0).values);
  }
  const Plane whole = plane(1);
  head_end_(plane(0), whole);
  bins /= 2;
  rectify(every_other_bin(whole).values, plane(0).values);
  return {planes_[0], DType::f32, frames, bins * kHeadChannels, bins * kHeadChannels};
}

void SpeakerEncoder::run_transit(const Transit& transit, const layers::Signals& signals,
                                 Matrix input, Matrix output) const {
  const Matrix normed{planes_[0], DType::f32, input.rows, transit.inputs, widest_};
  activate_({.function = ops::Activate::Function::scaled_relu,
             .input = input.slice_columns(0, transit.inputs),
             .output = normed,
             .by_column = transit.norm.data()});
  transit.linear(signals, normed, output);
}

void SpeakerEncoder::run_layer(const DenseLayer& layer, const layers::Signals& signals,
                               Matrix all) const {
  const Matrix narrowed = narrowed_(signals, inner_);
  run_transit(layer.narrow, signals, all, narrowed);
  rectify(narrowed, narrowed);
  const layers::Signals contexts{signals.spans, ceil_div(signals.rows(), kContextRows)};
  pool_({narrowed, kContextRows, means_(contexts, inner_)});
  layer.squeeze(contexts, means_(contexts, inner_), squeezed_(contexts, inner_ / 2));
  layer.gate(contexts, squeezed_(contexts, inner_ / 2), gates_(contexts, growth_));
  const Matrix added = all.slice_columns(layer.narrow.inputs, growth_);
  layer.local(signals, narrowed, added);
  activate_({.function = ops::Activate::Function::excited,
             .input = added,
             .output = added,
             .by_column = gates_(contexts, growth_).row<float>(0),
             .run = kContextRows});
}

// The model's deviations are those of a sample.
std::vector<float> SpeakerEncoder::embed(std::vector<float> moments, int rows) const {
  for (float& deviation : std::span(moments).subspan(channels_))
    deviation *= static_cast<float>(std::sqrt(rows / (rows - 1.0)));
  std::vector<float> values(outputs());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float sum =
        std::inner_product(moments.begin(), moments.end(), &last_weight_[i * moments.size()], 0.0F);
    values[i] = sum * last_norm_[i] + last_norm_[values.size() + i];
  }
  const float length =
      std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0F));
  for (float& value : values) value /= std::max(length, 1e-12F);
  return values;
}

std::vector<float> SpeakerEncoder::operator()(std::span<const float> samples) const {
  const Matrix lines = run_head(bank_.compute(samples));
  if (lines.rows % 2 != 0) port_.clear(lines.slice_rows(lines.rows, 1));
  const layers::Signals signals = port_.lay_out(ceil_div(lines.rows, 2));
  const Matrix all{planes_[1], DType::f32, signals.rows(), widest_, widest_};
  enter_(signals, lines, all);
  rectify(all.slice_columns(0, first_channels_), all.slice_columns(0, first_channels_));
  for (const DenseBlock& block : blocks_) {
    for (const DenseLayer& layer : block.layers) run_layer(layer, signals, all);
    run_transit(block.halve, signals, all, all);
  }
  const Matrix last = all.slice_columns(0, channels_);
  rectify(last, last);
  measure_({last, {}, planes_[0]});
  return embed(port_.download({planes_[0], DType::f32, 2, channels_, channels_}), signals.rows());
}

}  // namespace keel::models::cosyvoice
