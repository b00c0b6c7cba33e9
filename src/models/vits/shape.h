#pragma once

#include <vector>

#include "checkpoint/config.h"

namespace keel::models::vits {

// Under transformers' names for the settings.
struct Shape {
  explicit Shape(const Config& config);

  int vocabulary, hidden, layers, heads, window, inner, inner_taps, latent;
  bool attention_bias;
  float epsilon;
  int voices, voice_size;  // the second is 0 for a single voice

  bool is_stochastic;  // of the durations, as are the next
  int duration_taps, duration_width, duration_flows, separable_layers, bins;
  float tail_bound;

  int flows, wavenet_layers, wavenet_taps, wavenet_dilation;

  int first_channels;
  std::vector<int> rates, rate_taps, block_taps;
  std::vector<std::vector<int>> block_dilations;
  bool has_short_blocks;  // with one convolution for each dilation, as most of Piper's voices
  float slope;

  int sample_rate;
  float speaking_rate, noise, duration_noise;
};

}  // namespace keel::models::vits
