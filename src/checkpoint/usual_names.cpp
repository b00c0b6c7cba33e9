#include "checkpoint/usual_names.h"

#include <algorithm>

namespace keel {
namespace {

struct Renaming {
  std::string_view from;
  std::string_view to;
};

// They apply in turn, to a name between "model." and a last dot.
constexpr Renaming kDeepseekV4[] = {
    {"model.model.", "model."},
    {"model.embed.", "model.embed_tokens."},
    {"model.head.", "lm_head."},
    {"model.lm_head.", "lm_head."},
    {".hc_head_", ".hc_head.hc_"},
    {".hc_attn_", ".attn_hc."},
    {".hc_ffn_", ".ffn_hc."},
    {".attn_norm.", ".input_layernorm."},
    {".ffn_norm.", ".post_attention_layernorm."},
    {".attn.", ".self_attn."},
    {".ffn.", ".mlp."},
    {".attn_sink.", ".sinks."},
    {".q_norm.", ".q_a_norm."},
    {"attn.norm.", "attn.kv_norm."},
    {"compressor.norm.", "compressor.kv_norm."},
    {".indexer.compressor.", ".indexer."},
    {".indexer.norm.", ".indexer.kv_norm."},
    {"attn.indexer.", "attn.compressor.indexer."},
    {".indexer.weights_proj.", ".indexer.scorer.weights_proj."},
    {".ape.", ".position_bias."},
    {".wq_a.", ".q_a_proj."},
    {".wq_b.", ".q_b_proj."},
    {".wkv.", ".kv_proj."},
    {".wgate.", ".gate_proj."},
    {".wo_a.", ".o_a_proj."},
    {".wo_b.", ".o_b_proj."},
    {".gate.bias.", ".gate.e_score_correction_bias."},
    {".w1.", ".gate_proj."},
    {".w2.", ".down_proj."},
    {".w3.", ".up_proj."},
};

}  // namespace

std::vector<StoredTensor> with_usual_names(const Config& config,
                                           std::vector<StoredTensor> tensors) {
  if (config.text("model_type", "") != "deepseek_v4" &&
      std::ranges::count(config.texts("architectures"), "DeepseekV4ForCausalLM") == 0) {
    return tensors;
  }
  for (StoredTensor& tensor : tensors) {
    if (tensor.name.starts_with("mtp.")) continue;
    std::string name = "model." + tensor.name + ".";
    for (const auto& [from, to] : kDeepseekV4) {
      if (const std::size_t at = name.find(from); at != name.npos)
        name.replace(at, from.size(), to);
    }
    tensor.name = name.substr(0, name.size() - 1);
  }
  return tensors;
}

}  // namespace keel
