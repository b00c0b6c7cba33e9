#include "checkpoint/gguf/names.h"

#include <fmt/core.h>

#include <charconv>
#include <string_view>
#include <utility>

namespace keel::gguf {
namespace {

constexpr std::string_view kExperts = ".mlp.experts.";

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
    // Experts, one by one or with gate and up together
    {".mlp.gate.", ".ffn_gate_inp."},
    {".mlp.experts.gate_proj.", ".ffn_gate_exps."},
    {".mlp.experts.up_proj.", ".ffn_up_exps."},
    {".mlp.experts.down_proj.", ".ffn_down_exps."},
    {".mlp.experts.gate_up_proj", ".ffn_gate_up_exps.weight"},
    {".mlp.experts.down_proj", ".ffn_down_exps.weight"},
    {".mlp.shared_expert_gate.", ".ffn_gate_inp_shexp."},
    {".mlp.shared_expert.gate_proj.", ".ffn_gate_shexp."},
    {".mlp.shared_expert.up_proj.", ".ffn_up_shexp."},
    {".mlp.shared_expert.down_proj.", ".ffn_down_shexp."},
    // Gated DeltaNet
    {".linear_attn.in_proj_qkv.", ".attn_qkv."},
    {".linear_attn.in_proj_z.", ".attn_gate."},
    {".linear_attn.in_proj_b.", ".ssm_beta."},
    {".linear_attn.in_proj_a.", ".ssm_alpha."},
    {".linear_attn.conv1d.", ".ssm_conv1d."},
    {".linear_attn.A_log", ".ssm_a"},
    {".linear_attn.dt_bias", ".ssm_dt.bias"},
    {".linear_attn.norm.", ".ssm_norm."},
    {".linear_attn.out_proj.", ".ssm_out."},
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

// After "mtp.", and after the number of its block.
constexpr std::pair<std::string_view, std::string_view> kHeadSpellings[] = {
    {"layers.0.", ""},
    {"fc.", "nextn.eh_proj."},
    {"pre_fc_norm_embedding.", "nextn.enorm."},
    {"pre_fc_norm_hidden.", "nextn.hnorm."},
    {"norm.", "nextn.shared_head_norm."},
};

void respell(std::string& name, std::string_view theirs, std::string_view ours) {
  const std::size_t at = name.find(theirs);
  if (at != std::string::npos) name.replace(at, theirs.size(), ours);
}

}  // namespace

std::optional<int> expert_in(const std::string& name) {
  const std::size_t at = name.find(kExperts);
  if (at == std::string::npos) return std::nullopt;
  int expert = 0;
  const auto parsed = std::from_chars(&name[at + kExperts.size()], &name[name.size()], expert);
  return parsed.ec == std::errc() ? std::optional(expert) : std::nullopt;
}

std::string stored_name_of(const Naming& naming, std::string name) {
  if (const std::optional<int> expert = expert_in(name)) {
    respell(name, fmt::format("{}{}.", kExperts, *expert), kExperts);
  }
  for (const auto& [theirs, ours] : kHeadSpellings) {
    if (!name.starts_with("mtp.")) break;
    respell(name, fmt::format("mtp.{}", theirs), fmt::format("blk.{}.{}", naming.layers, ours));
  }
  if (naming.is_hybrid) respell(name, ".post_attention_layernorm.", ".post_attention_norm.");
  for (const auto& [theirs, ours] : kSpellings) respell(name, theirs, ours);
  return name;
}

}  // namespace keel::gguf
