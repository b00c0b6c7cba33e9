#include "models/vits/shape.h"

#include <algorithm>

#include "models/language_model.h"

namespace keel::models::vits {
namespace {

constexpr int kWidest = 8192;
constexpr int kMostTaps = 63;
constexpr int kMostParts = 8;
constexpr int kMostFrameSamples = 4096;

int read_odd(const Config& config, const char* key, int fallback) {
  const int taps = read_size_up_to(config, key, kMostTaps, fallback);
  if (taps % 2 == 0) config.reject(key, "but must be odd");
  return taps;
}

std::vector<int> checked_list(const Config& config, const char* key, std::vector<int> list) {
  if (list.empty() || list.size() > kMostParts || std::ranges::min(list) < 1 ||
      std::ranges::max(list) > kMostTaps)
    config.reject(
        key, fmt::format("but must list up to {} numbers from 1 to {}", kMostParts, kMostTaps));
  return list;
}

std::vector<int> read_list(const Config& config, const char* key, const std::vector<int>& usual) {
  return config.has(key) ? checked_list(config, key, config.indices(key)) : usual;
}

float read_noise(const Config& config, const char* key, double usual) {
  const double noise = config.number(key, usual);
  if (noise < 0 || noise > 100) config.reject(key, "but must be from 0 to 100");
  return static_cast<float>(noise);
}

void check_vocoder(const Config& config, const Shape& shape) {
  if (shape.rates.size() != shape.rate_taps.size())
    config.reject("upsample_kernel_sizes", "not one for each of upsample_rates");
  int samples = 1;
  for (std::size_t i = 0; i < shape.rates.size(); ++i) {
    if (shape.rate_taps[i] < shape.rates[i] || (shape.rate_taps[i] - shape.rates[i]) % 2 != 0)
      config.reject("upsample_kernel_sizes", "but each must exceed its rate by an even number");
    samples *= shape.rates[i];
    if (samples > kMostFrameSamples) config.reject("upsample_rates", "which make a frame too long");
  }
  if (shape.first_channels >> shape.rates.size() == 0)
    config.reject("upsample_initial_channel", "too few to halve at each rate");
  if (shape.block_taps.size() != shape.block_dilations.size() ||
      std::ranges::any_of(shape.block_taps, [](int taps) { return taps % 2 == 0; }))
    config.reject("resblock_kernel_sizes", "but must be odd, and one for each list of dilations");
}

}  // namespace

Shape::Shape(const Config& config)
    : vocabulary(config.size("vocab_size", 38)),
      hidden(read_size_up_to(config, "hidden_size", kWidest, 192)),
      layers(read_size_up_to(config, "num_hidden_layers", 64, 6)),
      heads(config.size("num_attention_heads", 2)),
      window(read_size_up_to(config, "window_size", kMostTaps, 4)),
      inner(read_size_up_to(config, "ffn_dim", kWidest, 768)),
      inner_taps(read_size_up_to(config, "ffn_kernel_size", kMostTaps, 3)),
      latent(read_size_up_to(config, "flow_size", kWidest, 192)),
      attention_bias(config.flag("use_bias", true)),
      epsilon(static_cast<float>(config.positive("layer_norm_eps", 1e-5))),
      voices(read_size_up_to(config, "num_speakers", 1 << 16, 1)),
      voice_size(voices > 1 ? read_size_up_to(config, "speaker_embedding_size", kWidest) : 0),
      is_stochastic(config.flag("use_stochastic_duration_prediction", true)),
      duration_taps(read_odd(config, "duration_predictor_kernel_size", 3)),
      duration_width(read_size_up_to(config, "duration_predictor_filter_channels", kWidest, 256)),
      duration_flows(read_size_up_to(config, "duration_predictor_num_flows", kMostParts, 4)),
      separable_layers(read_size_up_to(config, "depth_separable_num_layers", 4, 3)),
      bins(read_size_up_to(config, "duration_predictor_flow_bins", kMostTaps, 10)),
      tail_bound(static_cast<float>(config.positive("duration_predictor_tail_bound", 5))),
      flows(read_size_up_to(config, "prior_encoder_num_flows", kMostParts, 4)),
      wavenet_layers(read_size_up_to(config, "prior_encoder_num_wavenet_layers", kMostParts, 4)),
      wavenet_taps(read_odd(config, "wavenet_kernel_size", 5)),
      wavenet_dilation(read_size_up_to(config, "wavenet_dilation_rate", 2, 1)),
      first_channels(read_size_up_to(config, "upsample_initial_channel", kWidest, 512)),
      rates(read_list(config, "upsample_rates", {8, 8, 2, 2})),
      rate_taps(read_list(config, "upsample_kernel_sizes", {16, 16, 4, 4})),
      block_taps(read_list(config, "resblock_kernel_sizes", {3, 7, 11})),
      block_dilations(config.index_lists("resblock_dilation_sizes")),
      has_short_blocks(config.flag("has_short_resblocks", false)),
      slope(static_cast<float>(config.number("leaky_relu_slope", 0.1))),
      sample_rate(read_size_up_to(config, "sampling_rate", 192'000, 16'000)),
      speaking_rate(static_cast<float>(config.positive("speaking_rate", 1))),
      noise(read_noise(config, "noise_scale", 0.667)),
      duration_noise(read_noise(config, "noise_scale_duration", 0.8)) {
  if (block_dilations.empty()) block_dilations.assign(3, {1, 3, 5});
  for (const std::vector<int>& list : block_dilations)
    checked_list(config, "resblock_dilation_sizes", list);
  if (config.text("hidden_act", "relu") != "relu")
    config.reject("hidden_act", "but only relu is supported");
  if (config.size("depth_separable_channels", 2) != 2)
    config.reject("depth_separable_channels", "but must be 2");
  if (config.is_null("window_size"))
    config.reject("window_size", "but relative positions are needed");
  if (hidden % heads != 0)
    config.reject("num_attention_heads", "which does not divide hidden_size");
  if (latent % 2 != 0) config.reject("flow_size", "but must be even");
  check_vocoder(config, *this);
}

}  // namespace keel::models::vits
