#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/feed_forward.h"
#include "layers/rope.h"
#include "layers/vocabulary.h"

namespace keel::models {

// How a relative of Llama departs from it.
struct LlamaVariant {
  int default_positions = 2048;
  std::optional<int> default_head_size;        // empty: the hidden size over the heads
  std::optional<double> default_rotary_share;  // empty: always whole heads
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
  bool gated_attention = false;
  bool has_norms = true;  // before each block, and at the end
  TensorRole gains = TensorRole::gain;
  std::vector<int> windows;  // for each layer, where 0 is none; or empty
  std::optional<layers::ExpertShape> experts;
  std::vector<bool> dense;  // for each layer, whether it goes without the experts; or empty
};

// The sizes that Llama's relatives spell alike, and the blocks that they build from them.
// `layer` is the prefix of a layer's tensors, and `root` that of the model's.
struct LlamaBlocks {
  LlamaBlocks(const Config& config, LlamaVariant differences);

  layers::Norm norm(layers::Loader& load, const std::string& name) const;
  layers::Vocabulary::Spec vocabulary(layers::Loader& load, const std::string& root) const;
  layers::Attention::Spec attention(layers::Loader& load, const std::string& layer,
                                    int window = 0) const;
  layers::FeedForward feed_forward(layers::Loader& load, const std::string& layer,
                                   bool dense = false) const;

  LlamaVariant variant;
  int depth, tokens, hidden, inner, heads, kv_heads, head_size;
  bool tied;
  ops::NormSpec rms;
  layers::RopeSpec rope;
};

// Absent, the key means SiLU too.
void require_silu(const Config& config, std::string_view key);

// Those that are routed.
layers::ExpertShape read_experts(const Config& config, bool renormalize);

}  // namespace keel::models
