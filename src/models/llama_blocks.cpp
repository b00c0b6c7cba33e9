#include "models/llama_blocks.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/language_model.h"

namespace keel::models {
namespace {

using namespace layers;

bool has_dense_layer(const LlamaVariant& variant) {
  return !variant.experts || std::ranges::count(variant.dense, true) > 0;
}

}  // namespace

LlamaBlocks::LlamaBlocks(const Config& config, LlamaVariant differences)
    : variant(std::move(differences)),
      depth(read_layer_count(config, "num_hidden_layers")),
      tokens(config.size("vocab_size")),
      hidden(config.size("hidden_size")),
      inner(has_dense_layer(variant) ? config.size("intermediate_size") : 0),
      heads(config.size("num_attention_heads")),
      kv_heads(config.size("num_key_value_heads", heads)),
      head_size(config.size("head_dim", variant.default_head_size.value_or(hidden / heads))),
      tied(config.flag("tie_word_embeddings", false)),
      rms{ops::NormKind::rms, static_cast<float>(config.positive("rms_norm_eps", 1e-6))} {
  require_silu(config, "hidden_act");
  if (heads % kv_heads != 0) {
    config.reject("num_key_value_heads", "which does not divide num_attention_heads");
  }
  require(head_size > 0 && head_size % 2 == 0 && head_size <= kLargestHead,
          "{}: head_dim comes to {}, but must be even and from 2 to {}", config.origin(), head_size,
          kLargestHead);
  if (heads > Config::kLargest / head_size) config.reject("num_attention_heads", "too many");
  rope = read_rope(config, head_size,
                   config.size("max_position_embeddings", variant.default_positions),
                   variant.default_rotary_share);
}

Norm LlamaBlocks::norm(Loader& load, const std::string& name) const {
  return variant.has_norms ? Norm(load, name, rms, hidden, variant.gains) : Norm();
}

Vocabulary::Spec LlamaBlocks::vocabulary(Loader& load, const std::string& root) const {
  return {.embedding = root + "embed_tokens.weight",
          .head = "lm_head.weight",
          .tied = tied,
          .size = tokens,
          .hidden = hidden,
          .final_norm = norm(load, root + "norm")};
}

Attention::Spec LlamaBlocks::attention(Loader& load, const std::string& layer, int window) const {
  const std::string at = layer + "self_attn.";
  const int queries = heads * head_size;
  const int keys = kv_heads * head_size;
  const auto head_norm = [&](const char* name) {
    return variant.head_norms ? Norm(load, at + name, rms, head_size, variant.gains) : Norm();
  };
  return {
      .qkv = {.norm = norm(load, layer + "input_layernorm"),
              .inputs = hidden,
              .parts = {{at + "q_proj", variant.gated_attention ? 2 * queries : queries},
                        {at + "k_proj", keys},
                        {at + "v_proj", keys}},
              .bias = variant.qkv_bias},
      .query_heads = heads,
      .kv_heads = kv_heads,
      .head_size = head_size,
      .query_norm = head_norm("q_norm"),
      .key_norm = head_norm("k_norm"),
      .rope_pairs = static_cast<int>(rope.frequencies.size()),
      .scale = static_cast<float>(1 / std::sqrt(head_size)),
      .window = window < rope.context ? window : 0,
      .output = {.inputs = queries,
                 .parts = {{at + "o_proj", hidden}},
                 .bias = variant.output_bias,
                 .epilogue = ops::Epilogue::add},
      .gated = variant.gated_attention,
  };
}

FeedForward LlamaBlocks::feed_forward(Loader& load, const std::string& layer, bool dense) const {
  const std::string at = layer + "mlp.";
  const Norm before = norm(load, layer + "post_attention_layernorm");
  if (variant.experts && !dense) return {load, Moe::Spec{at, before, hidden, *variant.experts}};
  const Mlp::Spec mlp{
      .up = {.norm = before,
             .inputs = hidden,
             .parts = {{at + "gate_proj", inner}, {at + "up_proj", inner}},
             .bias = variant.mlp_bias,
             .epilogue = ops::Epilogue::swiglu},
      .down = {.inputs = inner,
               .parts = {{at + "down_proj", hidden}},
               .bias = variant.mlp_bias,
               .epilogue = ops::Epilogue::add},
  };
  return {load, mlp};
}

void require_silu(const Config& config, std::string_view key) {
  const std::string activation = config.text(key, "silu");
  if (activation != "silu" && activation != "swish")
    config.reject(key, "but only silu is supported");
}

ExpertShape read_experts(const Config& config, bool renormalize) {
  const char* key = config.has("num_local_experts") ? "num_local_experts" : "num_experts";
  const int experts = read_size_up_to(config, key, ops::Route::kMaxExperts);
  return {.experts = experts,
          .top_k = read_size_up_to(config, "num_experts_per_tok",
                                   std::min(experts, ops::Route::kMaxTopK)),
          .renormalize = renormalize,
          .inner = config.size("moe_intermediate_size")};
}

}  // namespace keel::models
