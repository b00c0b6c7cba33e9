#include "models/qwen_hybrid.h"

#include <fmt/core.h>

#include "layers/delta_net.h"
#include "models/qwen.h"
#include "models/qwen_mtp.h"
#include "models/qwen_vision/tower.h"

namespace keel::models {
namespace {

using namespace layers;

constexpr int kMostHeads = 4096;
constexpr int kMostTaps = 16;

LlamaBlocks read_blocks(const Config& config, std::optional<ExpertShape> experts) {
  const Config text = config.text_model();
  if (!text.flag("attn_output_gate", true)) {
    text.reject("attn_output_gate", "but only gated attention is supported");
  }
  LlamaVariant variant = qwen3_variant(text);
  variant.default_head_size = 256;
  variant.default_rotary_share = 0.25;
  variant.gated_attention = true;
  variant.gains = TensorRole::gain_less_one;
  variant.experts = experts;
  LlamaBlocks blocks(text, variant);
  blocks.tied |= config.flag("tie_word_embeddings", false);
  return blocks;
}

ops::DeltaRule::Spec read_delta_rule(const Config& text, float epsilon) {
  require_silu(text, "output_gate_type");
  const ops::DeltaRule::Spec rule{
      .key_heads = read_size_up_to(text, "linear_num_key_heads", kMostHeads, 16),
      .value_heads = read_size_up_to(text, "linear_num_value_heads", kMostHeads, 32),
      .key_size = read_size_up_to(text, "linear_key_head_dim", kLargestHead, 128),
      .value_size = read_size_up_to(text, "linear_value_head_dim", kLargestHead, 128),
      .taps = read_size_up_to(text, "linear_conv_kernel_dim", kMostTaps, 4),
      .epsilon = epsilon};
  if (rule.value_heads % rule.key_heads != 0) {
    text.reject("linear_num_key_heads", "which does not divide linear_num_value_heads");
  }
  if (rule.taps < 2) text.reject("linear_conv_kernel_dim", "but must be at least 2");
  return rule;
}

// True for the layers of full attention.
std::vector<bool> read_layer_types(const Config& text, int layers) {
  std::vector<bool> attends;
  if (!text.has("layer_types")) {
    const int interval = text.size("full_attention_interval", 4);
    for (int count = 1; count <= layers; ++count) attends.push_back(count % interval == 0);
  }
  for (const std::string& type : text.texts("layer_types")) {
    if (type != "full_attention" && type != "linear_attention") {
      text.reject("layer_types", "but each must be full_attention or linear_attention");
    }
    attends.push_back(type == "full_attention");
  }
  if (std::ssize(attends) != layers) text.reject("layer_types", "not one for each layer");
  return attends;
}

std::string root_of(const Loader& load) {
  for (const std::string root : {"model.", "language_model.", ""}) {
    if (load.tensors().contains(root + "norm.weight")) return root;
  }
  return "model.language_model.";
}

bool has_draft_head(const Config& text, const Loader& load, const std::string& root) {
  if (text.flag("mtp_use_dedicated_embeddings", false)) {
    text.reject("mtp_use_dedicated_embeddings", "which is not supported");
  }
  const int layers = text.index("mtp_num_hidden_layers", 1);
  if (layers > 1) text.reject("mtp_num_hidden_layers", "but only a head of one layer is supported");
  const bool is_random = !load.tensors().contains(root + "norm.weight");
  return layers == 1 && (is_random || load.tensors().contains("mtp.fc.weight"));
}

// Gated DeltaNet in most layers, and gated attention in the rest.
class QwenHybrid final : public LanguageModel {
 public:
  QwenHybrid(Loader& load, const Config& config, const LlamaBlocks& blocks, const std::string& root)
      : LanguageModel(load, blocks.vocabulary(load, root), blocks.depth, blocks.rope.context,
                      !blocks.rope.axes.empty()),
        rope_(load, blocks.rope) {
    const Config text = config.text_model();
    const ops::DeltaRule::Spec rule = read_delta_rule(text, blocks.rms.epsilon);
    for (const bool attends : read_layer_types(text, blocks.depth)) {
      const std::string layer = fmt::format("{}layers.{}.", root, mixers_.size());
      if (attends) {
        mixers_.emplace_back(Attention(load, blocks.attention(load, layer)));
      } else {
        const Norm norm = blocks.norm(load, layer + "input_layernorm");
        mixers_.emplace_back(DeltaNet(load, {layer + "linear_attn.", norm, blocks.hidden, rule}));
      }
      feed_forward_.push_back(blocks.feed_forward(load, layer));
    }

    const std::size_t text_bytes = load.weight_bytes();
    if (load.features().draft_head && has_draft_head(text, load, root)) {
      head_ = std::make_unique<QwenMtp>(load, blocks, vocabulary(), rope_);
    }
    bytes_.draft_head = load.weight_bytes() - text_bytes;
    if (rope_.has_axes()) {
      tower_ = build_qwen_vision(config.section("vision_config"), load,
                                 root.starts_with("language_model.") ? "visual." : "model.visual.",
                                 blocks.hidden, load.features().max_picture_tokens);
    }
    bytes_.vision = load.weight_bytes() - text_bytes - bytes_.draft_head;
  }

  void forward(const Step& step, Matrix residual) const override {
    const Matrix angles = rope_(step);
    if (head_) head_->see_input(step, residual);
    run_layers(step, residual, [&](int layer) {
      if (const auto* attention = std::get_if<Attention>(&mixers_[layer])) {
        (*attention)(step, residual, angles);
      } else {
        std::get<DeltaNet>(mixers_[layer])(step, residual);
      }
      feed_forward_[layer](step, residual);
    });
    if (head_) head_->see_output(step, residual, angles);
  }

  const Drafter* drafter() const override { return head_.get(); }
  const MediaEncoder* media_encoder() const override { return tower_.get(); }
  OptionalBytes optional_bytes() const override { return bytes_; }

 private:
  Rope rope_;
  std::vector<std::variant<DeltaNet, Attention>> mixers_;
  std::vector<FeedForward> feed_forward_;
  std::unique_ptr<QwenMtp> head_;
  std::unique_ptr<MediaEncoder> tower_;
  OptionalBytes bytes_;
};

std::unique_ptr<LanguageModel> build(const Config& config, Loader& load,
                                     std::optional<ExpertShape> experts) {
  LlamaBlocks blocks = read_blocks(config, experts);
  const int pairs = static_cast<int>(blocks.rope.frequencies.size());
  std::vector<int> axes = read_rope_axes(config.text_model(), pairs);
  // Text stands at the same position on every axis.
  if (load.features().max_picture_tokens > 0 && config.has("vision_config")) {
    blocks.rope.axes = std::move(axes);
  }
  return std::make_unique<QwenHybrid>(load, config, blocks, root_of(load));
}

}  // namespace

std::unique_ptr<LanguageModel> build_qwen3_5(const Config& config, Loader& load) {
  return build(config, load, std::nullopt);
}

std::unique_ptr<LanguageModel> build_qwen3_5_moe(const Config& config, Loader& load) {
  const Config text = config.text_model();
  const char* complaint = "but every layer of this model has experts";
  if (text.size("decoder_sparse_step", 1) != 1) text.reject("decoder_sparse_step", complaint);
  if (!text.indices("mlp_only_layers").empty()) text.reject("mlp_only_layers", complaint);
  if (!text.flag("norm_topk_prob", true)) {
    text.reject("norm_topk_prob", "but this model always renormalizes");
  }
  ExpertShape experts = read_experts(text, true);
  experts.shared_inner = text.size("shared_expert_intermediate_size");
  return build(config, load, experts);
}

}  // namespace keel::models
