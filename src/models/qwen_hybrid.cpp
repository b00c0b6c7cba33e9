#include "models/qwen_hybrid.h"

#include <fmt/core.h>

#include "layers/delta_net.h"
#include "models/qwen_hybrid_parts.h"
#include "models/qwen_mtp.h"

namespace keel::models {
namespace {

using namespace layers;

// Gated DeltaNet in most layers, and gated attention in the rest.
class QwenHybrid final : public LanguageModel {
 public:
  QwenHybrid(Loader& load, const Config& config, const HybridShape& shape, const HybridParts& parts)
      : LanguageModel(load, shape.blocks.vocabulary(load, parts.text), shape.blocks.depth,
                      shape.blocks.rope.context, parts.tower.has_value()),
        rope_(load, parts.rope_of(shape)),
        every_row_is_read_(parts.draft_head) {
    const LlamaBlocks& blocks = shape.blocks;
    build_layers(load, [&](int index) {
      const std::string layer = fmt::format("{}layers.{}.", parts.text, index);
      if (shape.attends[index]) {
        mixers_.emplace_back(Attention(load, blocks.attention(load, layer)));
      } else {
        const Norm norm = blocks.norm(load, layer + "input_layernorm");
        mixers_.emplace_back(
            DeltaNet(load, {layer + "linear_attn.", norm, blocks.hidden, shape.rule}));
      }
      feed_forward_.push_back(blocks.feed_forward(load, layer));
    });
    if (!load.leads()) return;

    const std::size_t text_bytes = load.weight_bytes();
    if (parts.draft_head) head_ = std::make_unique<QwenMtp>(load, blocks, vocabulary(), rope_);
    bytes_.draft_head = load.weight_bytes() - text_bytes;
    tower_ = parts.build_tower(config, load, blocks.hidden);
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
      if (every_row_is_read_) return feed_forward_[layer](step, residual);
      finish_layer(layer, step, residual, feed_forward_[layer]);
    });
    if (head_) head_->see_output(step, residual, angles);
  }

  const Drafter* drafter() const override { return head_.get(); }
  const MediaEncoder* media_encoder() const override { return tower_.get(); }
  OptionalBytes optional_bytes() const override { return bytes_; }

 private:
  Rope rope_;
  bool every_row_is_read_;  // by the draft head, which may be on another rank
  std::vector<std::variant<DeltaNet, Attention>> mixers_;
  std::vector<FeedForward> feed_forward_;
  std::unique_ptr<QwenMtp> head_;
  std::unique_ptr<MediaEncoder> tower_;
  OptionalBytes bytes_;
};

std::unique_ptr<LanguageModel> build(const Config& config, Loader& load, const HybridShape& shape) {
  return std::make_unique<QwenHybrid>(load, config, shape,
                                      HybridParts(config, load, "norm.weight", "mtp.fc.weight"));
}

}  // namespace

std::unique_ptr<LanguageModel> build_qwen3_5(const Config& config, Loader& load) {
  return build(config, load, {config, std::nullopt});
}

std::unique_ptr<LanguageModel> build_qwen3_5_moe(const Config& config, Loader& load) {
  return build(config, load, {config, read_hybrid_experts(config)});
}

}  // namespace keel::models
