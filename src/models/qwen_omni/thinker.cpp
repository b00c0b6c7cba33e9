#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "models/qwen.h"
#include "models/qwen_omni/audio_tower.h"
#include "models/qwen_omni/qwen_omni.h"
#include "models/qwen_vision/tower.h"
#include "ops/activate.h"

namespace keel::models {
namespace qwen_omni {
namespace {

// Either tower may be null.
class Senses final : public MediaEncoder {
 public:
  Senses(Device& device, std::unique_ptr<MediaEncoder> eye, std::unique_ptr<MediaEncoder> ear)
      : device_(device), eye_(std::move(eye)), ear_(std::move(ear)) {}

  int max_tokens() const override {
    return std::max(eye_ ? eye_->max_tokens() : 0, ear_ ? ear_->max_tokens() : 0);
  }

  int depth() const override { return eye_ ? eye_->depth() : 0; }

  void encode(const Media& media, Matrix output) const override {
    const MediaEncoder* tower = (media.is_sound ? ear_ : eye_).get();
    require(tower != nullptr, "the tower for that kind of media is not loaded");
    if (tower->depth() < depth())
      device_.fill(output.data, std::byte{0}, sizeof(float) * output.rows * output.columns);
    tower->encode(media, output);
  }

 private:
  Device& device_;
  std::unique_ptr<MediaEncoder> eye_;
  std::unique_ptr<MediaEncoder> ear_;
};

layers::Vocabulary::Spec vocabulary_of(layers::Loader& load, const LlamaBlocks& blocks) {
  layers::Vocabulary::Spec spec = blocks.vocabulary(load, "thinker.model.");
  spec.head = "thinker.lm_head.weight";
  return spec;
}

class Thinker final : public LanguageModel {
 public:
  Thinker(layers::Loader& load, const Config& config, const LlamaBlocks& blocks)
      : LanguageModel(load, vocabulary_of(load, blocks), blocks.depth, blocks.rope.context, true),
        rope_(load, blocks.rope),
        add_(load.select<ops::Activate>({})) {
    build_layers(load, [&](int index) {
      const std::string layer = fmt::format("thinker.model.layers.{}.", index);
      attention_.emplace_back(load, blocks.attention(load, layer));
      feed_forward_.push_back(blocks.feed_forward(load, layer));
    });
    const std::size_t text_bytes = load.weight_bytes();
    build_senses(load, config.section("thinker_config"));
    bytes_.vision = load.weight_bytes() - text_bytes;
    if (!senses_ || !config.flag("enable_audio_output", true)) return;
    declare_handed_layer(
        read_size_up_to(config.section("talker_config"), "accept_hidden_layer", blocks.depth - 1) -
        1);
  }

  // A picture's deeper rows come after the first layers, and after any tap of those.
  void forward(const Step& step, Matrix residual) const override {
    const Matrix angles = rope_(step);
    const int rows = step.batch.rows;
    run_layers(step, residual, [&](int layer) {
      if (layer > 0 && layer * rows <= step.deep_rows.rows) {
        add_({ops::Activate::Function::identity,
              step.deep_rows.slice_rows((layer - 1) * rows, rows), residual.top(rows), 1, true});
      }
      attention_[layer](step, residual, angles);
      finish_layer(layer, step, residual, feed_forward_[layer]);
    });
  }

  const MediaEncoder* media_encoder() const override { return senses_.get(); }
  OptionalBytes optional_bytes() const override { return bytes_; }

 private:
  void build_senses(layers::Loader& load, const Config& config) {
    const layers::Features& features = load.features();
    std::unique_ptr<MediaEncoder> eye;
    std::unique_ptr<MediaEncoder> ear;
    if (features.max_picture_tokens > 0) {
      const Config vision = config.section("vision_config");
      eye = build_qwen_vision(vision, load, "thinker.visual.", info().hidden,
                              features.max_picture_tokens, VisionKind::omni);
      if (eye->depth() >= info().layers)
        vision.reject("deepstack_visual_indexes", "too many for the text model's layers");
    }
    if (features.takes_sounds)
      ear = build_audio_tower(config.section("audio_config"), load, info().hidden);
    if (eye || ear) senses_ = std::make_unique<Senses>(device(), std::move(eye), std::move(ear));
  }

  layers::Rope rope_;
  ops::Planned<ops::Activate> add_;
  std::vector<layers::Attention> attention_;
  std::vector<layers::FeedForward> feed_forward_;
  std::unique_ptr<Senses> senses_;
  OptionalBytes bytes_;
};

}  // namespace

LlamaBlocks read_blocks(const Config& text_config, bool renormalizes) {
  if (text_config.has("sliding_window"))
    text_config.reject("sliding_window", "which is not supported");
  if (!text_config.indices("mlp_only_layers").empty() ||
      text_config.size("decoder_sparse_step", 1) > 1)
    text_config.reject("mlp_only_layers", "but every layer must have experts");
  LlamaVariant variant = qwen3_variant(text_config);
  variant.experts = read_experts(text_config, text_config.flag("norm_topk_prob", renormalizes));
  LlamaBlocks blocks(text_config, std::move(variant));
  blocks.rope.axes = layers::read_rope_axes(text_config, blocks.head_size / 2, {24, 20, 20});
  return blocks;
}

}  // namespace qwen_omni

std::unique_ptr<LanguageModel> build_qwen3_omni(const Config& config, layers::Loader& load) {
  require(load.features().ranks == nullptr, "Qwen3-Omni cannot be divided among ranks");
  const Config thinker = config.section("thinker_config");
  LlamaBlocks blocks = qwen_omni::read_blocks(thinker.text_model(), true);
  blocks.tied = thinker.flag("tie_word_embeddings", false);
  return std::make_unique<qwen_omni::Thinker>(load, config, blocks);
}

}  // namespace keel::models
