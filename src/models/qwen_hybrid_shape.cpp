#include "models/qwen_hybrid_shape.h"

#include "models/qwen.h"

namespace keel::models {
namespace {

using layers::ExpertShape;

constexpr int kMostHeads = 4096;
constexpr int kMostTaps = 16;

LlamaBlocks read_blocks(const Config& config, std::optional<ExpertShape> experts, HybridLine line) {
  const Config text = config.text_model();
  if (!text.flag("attn_output_gate", true)) {
    text.reject("attn_output_gate", "but only gated attention is supported");
  }
  LlamaVariant variant = qwen3_variant(text);
  variant.default_head_size = 256;
  variant.default_rotary_share = line == HybridLine::qwen3_5 ? 0.25 : 1;
  variant.has_norms = line == HybridLine::qwen3_5;
  variant.gated_attention = true;
  variant.gains = TensorRole::gain_less_one;
  variant.experts = experts;
  LlamaBlocks blocks(text, variant);
  blocks.tied |= config.flag("tie_word_embeddings", false);
  return blocks;
}

ops::DeltaRule::Spec read_delta_rule(const Config& text, float epsilon, HybridLine line) {
  const bool sigmoid_gate =
      line == HybridLine::flash_next && text.text("output_gate_type", "") == "sigmoid";
  if (!sigmoid_gate) require_silu(text, "output_gate_type");
  ops::DeltaRule::Spec rule{
      .key_heads = read_size_up_to(text, "linear_num_key_heads", kMostHeads, 16),
      .value_heads = read_size_up_to(text, "linear_num_value_heads", kMostHeads, 32),
      .key_size = read_size_up_to(text, "linear_key_head_dim", kLargestHead, 128),
      .value_size = read_size_up_to(text, "linear_value_head_dim", kLargestHead, 128),
      .taps = read_size_up_to(text, "linear_conv_kernel_dim", kMostTaps, 4),
      .epsilon = epsilon};
  rule.sigmoid_gate = sigmoid_gate;
  if (rule.value_heads % rule.key_heads != 0) {
    text.reject("linear_num_key_heads", "which does not divide linear_num_value_heads");
  }
  if (rule.taps < 2) text.reject("linear_conv_kernel_dim", "but must be at least 2");
  return rule;
}

std::vector<bool> read_layer_types(const Config& text, int layers, HybridLine line) {
  std::vector<bool> attends;
  if (!text.has("layer_types")) {
    const int interval = text.size("full_attention_interval", 4);
    for (int count = 1; count <= layers; ++count) attends.push_back(count % interval == 0);
  }
  for (const std::string& type : text.texts("layer_types")) {
    const bool is_sparse = line == HybridLine::flash_next && type == "qwen_sparse_attention";
    if (!is_sparse && type != "full_attention" && type != "linear_attention") {
      text.reject("layer_types", "but each must be full_attention or linear_attention");
    }
    attends.push_back(type != "linear_attention");
  }
  if (std::ssize(attends) != layers) text.reject("layer_types", "not one for each layer");
  return attends;
}

}  // namespace

HybridShape::HybridShape(const Config& config, std::optional<ExpertShape> experts, HybridLine line)
    : blocks(read_blocks(config, experts, line)),
      rule(read_delta_rule(config.text_model(), blocks.rms.epsilon, line)),
      attends(read_layer_types(config.text_model(), blocks.depth, line)),
      rope_axes(layers::read_rope_axes(config.text_model(),
                                       static_cast<int>(blocks.rope.frequencies.size()))) {}

ExpertShape read_hybrid_experts(const Config& config, HybridLine line) {
  const Config text = config.text_model();
  const char* complaint = "but every layer of this model has experts";
  if (text.size("decoder_sparse_step", 1) != 1) text.reject("decoder_sparse_step", complaint);
  if (!text.indices("mlp_only_layers").empty()) text.reject("mlp_only_layers", complaint);
  const bool renormalize = text.flag("norm_topk_prob", true);
  if (!renormalize && line == HybridLine::qwen3_5) {
    text.reject("norm_topk_prob", "but this model always renormalizes");
  }
  ExpertShape experts = read_experts(text, renormalize);
  experts.shared_inner = text.size("shared_expert_intermediate_size");
  return experts;
}

bool allows_draft_head(const Config& config) {
  const Config text = config.text_model();
  if (text.flag("mtp_use_dedicated_embeddings", false)) {
    text.reject("mtp_use_dedicated_embeddings", "which is not supported");
  }
  const int layers = text.index("mtp_num_hidden_layers", 1);
  if (layers > 1) text.reject("mtp_num_hidden_layers", "but only a head of one layer is supported");
  return layers == 1;
}

}  // namespace keel::models
