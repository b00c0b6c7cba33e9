#pragma once

#include <memory>
#include <vector>

#include "models/language_model.h"

namespace keel::models {

// How a relative of Llama departs from it.
struct LlamaVariant {
  int default_positions = 2048;
  std::optional<int> default_head_size;  // empty: the hidden size over the heads
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
  std::vector<int> windows;  // for each layer, where 0 is none; or empty
};

std::unique_ptr<LanguageModel> build_llama_variant(const Config& config, layers::Loader& load,
                                                   const LlamaVariant& variant);

// Null is no window, but an absent key is transformers' default.
int read_sliding_window(const Config& config);

std::unique_ptr<LanguageModel> build_llama(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_mistral(const Config& config, layers::Loader& load);

}  // namespace keel::models
