#pragma once

#include "layers/hyper_connection.h"
#include "layers/indexed_attention.h"
#include "layers/ngram_injection.h"
#include "models/qwen_hybrid_shape.h"

namespace keel::models {

// Qwen3.8 Flash-Next's text model, and its blocks. `layer` is the prefix of a layer's tensors.
struct FlashNextShape : HybridShape {
  explicit FlashNextShape(const Config& config);

  layers::HyperConnection::Spec connection(const std::string& name, bool writes = true) const;
  layers::IndexedAttention::Spec attention(layers::Loader& load, const std::string& layer) const;
  layers::Moe::Spec experts(const std::string& layer) const;
  // Empty unless the layer of this number has one.
  std::optional<layers::NgramInjection::Spec> injection(const std::string& layer, int number) const;

  ops::Streams streams;
  int mixing_rank;
  layers::IndexShape index;
  std::vector<int> ngram_layers;  // counted from 1, in order
  layers::NgramInjection::Spec ngrams;
};

}  // namespace keel::models
