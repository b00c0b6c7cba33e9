#pragma once

#include "models/vits/parts.h"
#include "ops/relative_attention.h"

namespace keel::models::vits {

class TextEncoder {
 public:
  TextEncoder(Loader& load, const Shape& shape, int max_rows);

  // Gives each symbol a hidden state.
  Matrix operator()(const Signals& signals, const std::int32_t* symbols) const;

 private:
  struct Layer {
    std::vector<Convolution> heads;  // queries, keys and values
    layers::Vector near_keys;
    layers::Vector near_values;
    Convolution output;
    LayerNorm first_norm;
    Convolution up;
    Convolution down;
    LayerNorm last_norm;
  };

  static Layer layer_of(Loader& load, const Shape& shape, const std::string& at);

  int hidden_;
  int inner_;
  layers::Embedding embed_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::RelativeAttention> attend_;
  std::vector<Layer> layers_;
  SignalBuffer states_;
  SignalBuffer wide_;
  SignalBuffer attended_;
};

}  // namespace keel::models::vits
