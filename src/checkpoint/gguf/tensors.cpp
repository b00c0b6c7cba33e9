#include "checkpoint/gguf/tensors.h"

#include <string_view>
#include <utility>

#include "checkpoint/sources.h"

namespace keel::gguf {
namespace {

// Applied in order, each wherever it first occurs.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"lm_head.", "output."},
    // Llama and its relatives
    {"model.embed_tokens.", "token_embd."},
    {"model.norm.", "output_norm."},
    {"model.layers.", "blk."},
    {".input_layernorm.", ".attn_norm."},
    {".self_attn.q_proj.", ".attn_q."},
    {".self_attn.k_proj.", ".attn_k."},
    {".self_attn.v_proj.", ".attn_v."},
    {".self_attn.o_proj.", ".attn_output."},
    {".self_attn.q_norm.", ".attn_q_norm."},
    {".self_attn.k_norm.", ".attn_k_norm."},
    {".post_attention_layernorm.", ".ffn_norm."},
    {".mlp.gate_proj.", ".ffn_gate."},
    {".mlp.up_proj.", ".ffn_up."},
    {".mlp.down_proj.", ".ffn_down."},
    // GPT-2
    {"transformer.wte.", "token_embd."},
    {"transformer.wpe.", "position_embd."},
    {"transformer.ln_f.", "output_norm."},
    {"transformer.h.", "blk."},
    {".ln_1.", ".attn_norm."},
    {".attn.c_attn.", ".attn_qkv."},
    {".attn.c_proj.", ".attn_output."},
    {".ln_2.", ".ffn_norm."},
    {".mlp.c_fc.", ".ffn_up."},
    {".mlp.c_proj.", ".ffn_down."},
};

}  // namespace

Tensors::Tensors(const Config& metadata, std::vector<StoredTensor> tensors)
    : StoredTensors(metadata.origin(), std::move(tensors)) {
  if (metadata.text("general.architecture") != "llama") return;
  paired_head_size_ =
      metadata.size("llama.attention.key_length", metadata.size("llama.embedding_length") /
                                                      metadata.size("llama.attention.head_count"));
}

std::string Tensors::stored_name(const std::string& name) const {
  std::string stored = name;
  for (const auto& [theirs, ours] : kSpellings) {
    const std::size_t at = stored.find(theirs);
    if (at != std::string::npos) stored.replace(at, theirs.size(), ours);
  }
  return stored;
}

WeightSource Tensors::arranged(const TensorSpec& spec) const {
  TensorSpec stored = spec;
  stored.transposed = false;  // converters have done that
  WeightSource source = StoredTensors::arranged(stored);
  const bool rotates = spec.name.find(".q_proj.") != std::string::npos ||
                       spec.name.find(".k_proj.") != std::string::npos;
  if (!rotates || paired_head_size_ == 0) return source;
  return separate_pairs(std::move(source), paired_head_size_);
}

}  // namespace keel::gguf
