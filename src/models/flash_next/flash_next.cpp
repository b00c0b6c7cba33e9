#include "models/flash_next/flash_next.h"

#include <fmt/core.h>

#include "layers/delta_net.h"
#include "models/flash_next/mtp.h"
#include "models/qwen_hybrid_parts.h"

namespace keel::models {
namespace {

using namespace layers;

// A Qwen hybrid with several streams, sparse attention and embedded n-grams.
class FlashNext final : public LanguageModel {
 public:
  FlashNext(Loader& load, const Config& config, const FlashNextShape& shape,
            const HybridParts& parts)
      : LanguageModel(load, shape.blocks.vocabulary(load, parts.text), shape.blocks.depth,
                      shape.blocks.rope.context, parts.tower.has_value()),
        rope_(load, parts.rope_of(shape)) {
    declare_streams(load, shape.streams.count);
    if (!shape.ngram_layers.empty()) declare_use_of_tokens();
    build_layers(load, [&](int index) {
      layers_.push_back(
          layer_of(load, shape, fmt::format("{}layers.{}.", parts.text, index), index));
    });
    if (!load.leads()) return;

    to_head_.emplace(load, shape.connection(parts.text + "hyper_connection_mixer", false));
    const std::size_t text_bytes = load.weight_bytes();
    if (parts.draft_head) head_ = std::make_unique<FlashNextMtp>(load, shape, vocabulary(), rope_);
    bytes_.draft_head = load.weight_bytes() - text_bytes;
    tower_ = parts.build_tower(config, load, shape.blocks.hidden);
    bytes_.vision = load.weight_bytes() - text_bytes - bytes_.draft_head;
  }

  void forward(const Step& step, Matrix residual) const override {
    const Matrix angles = rope_(step);
    if (head_) head_->see_input(step, residual);
    Pending pending = has_first_layer() ? Pending::spread : Pending::none;
    run_layers(step, residual, [&](int index) {
      const Layer& layer = layers_[index];
      if (layer.ngrams) {
        layer.to_mixer.settle(step, residual, pending);
        (*layer.ngrams)(step, residual);
      }
      layer.to_mixer.around(step, residual, pending, [&](Matrix input, Matrix output) {
        if (const auto* attention = std::get_if<IndexedAttention>(&layer.mixer))
          return (*attention)(step, input, output, angles);
        std::get<DeltaNet>(layer.mixer)(step, input, output);
      });
      layer.to_experts.around(step, residual, pending, [&](Matrix input, Matrix output) {
        layer.experts(step, input, output);
      });
      if (is_seen_after(index, step)) layer.to_experts.settle(step, residual, pending);
    });
    if (head_) head_->see_output(step, residual, angles);
  }

  const Drafter* drafter() const override { return head_.get(); }
  const MediaEncoder* media_encoder() const override { return tower_.get(); }
  OptionalBytes optional_bytes() const override { return bytes_; }

 private:
  using Pending = HyperConnection::Pending;
  using Mixer = std::variant<DeltaNet, IndexedAttention>;

  struct Layer {
    std::optional<NgramInjection> ngrams;
    HyperConnection to_mixer;
    Mixer mixer;
    HyperConnection to_experts;
    Moe experts;
  };

  static Layer layer_of(Loader& load, const FlashNextShape& shape, const std::string& at,
                        int index) {
    std::optional<NgramInjection> ngrams;
    if (const auto spec = shape.injection(at, index)) ngrams.emplace(load, *spec);
    return {std::move(ngrams),
            {load, shape.connection(at + "attn_hyper_connection")},
            shape.attends[index]
                ? Mixer(IndexedAttention(load, shape.attention(load, at)))
                : Mixer(DeltaNet(load, {at + "linear_attn.", {}, shape.blocks.hidden, shape.rule})),
            {load, shape.connection(at + "mlp_hyper_connection")},
            {load, shape.experts(at)}};
  }

  Matrix collapse(Matrix residual) const override { return to_head_.value().collapse(residual); }

  Rope rope_;
  std::vector<Layer> layers_;
  std::optional<HyperConnection> to_head_;
  std::unique_ptr<FlashNextMtp> head_;
  std::unique_ptr<MediaEncoder> tower_;
  OptionalBytes bytes_;
};

}  // namespace

std::unique_ptr<LanguageModel> build_flash_next(const Config& config, Loader& load) {
  return std::make_unique<FlashNext>(
      load, config, FlashNextShape(config),
      HybridParts(config, load, "hyper_connection_mixer.hc_norm.weight",
                  "mtp.pre_fc_norm_hidden.weight"));
}

}  // namespace keel::models
