#include "models/deepseek_v4/deepseek_v4.h"

#include <fmt/core.h>

#include "models/deepseek_v4/shape.h"

namespace keel::models {
namespace {

using namespace layers;

Norm norm_of(Loader& load, const DeepseekShape& shape, const std::string& name) {
  return {load, name, shape.rms, shape.hidden};
}

HyperConnection connection_of(Loader& load, const DeepseekShape& shape, std::string prefix,
                              bool writes = true) {
  HyperConnection::Spec spec = shape.connection;
  spec.prefix = std::move(prefix);
  spec.writes = writes;
  return {load, spec};
}

CompressedAttention attention_of(Loader& load, const DeepseekShape& shape, const std::string& layer,
                                 int index) {
  CompressedAttention::Spec spec{shape.attention, layer + "self_attn.",
                                 norm_of(load, shape, layer + "input_layernorm")};
  spec.index = shape.indexes[index];
  return {load, spec};
}

ScoredMoe experts_of(Loader& load, const DeepseekShape& shape, const std::string& layer,
                     int index) {
  ScoredMoe::Spec spec = shape.experts;
  spec.prefix = layer + "mlp.";
  spec.norm = norm_of(load, shape, layer + "post_attention_layernorm");
  spec.routed_tokens = shape.routes_by_token[index] ? shape.tokens : 0;
  return {load, spec};
}

class DeepseekV4 final : public LanguageModel {
 public:
  DeepseekV4(Loader& load, const DeepseekShape& shape)
      : LanguageModel(load,
                      {.embedding = "model.embed_tokens.weight",
                       .head = "lm_head.weight",
                       .tied = shape.tied,
                       .size = shape.tokens,
                       .hidden = shape.hidden,
                       .final_norm = norm_of(load, shape, "model.norm")},
                      shape.depth, shape.summary_rope.context),
        window_rope_(load, shape.window_rope),
        summary_rope_(load, shape.summary_rope, "summary rope") {
    declare_streams(load, shape.connection.streams.count);
    declare_use_of_tokens();
    build_layers(load, [&](int index) {
      const std::string at = fmt::format("model.layers.{}.", index);
      layers_.push_back({connection_of(load, shape, at + "attn_hc."),
                         attention_of(load, shape, at, index),
                         connection_of(load, shape, at + "ffn_hc."),
                         experts_of(load, shape, at, index), shape.indexes[index].ratio > 0});
    });
    if (load.leads()) to_head_ = connection_of(load, shape, "model.hc_head.hc_", false);
  }

  void forward(const Step& step, Matrix residual) const override {
    const Matrix window_angles = window_rope_(step);
    const Matrix summary_angles = summary_rope_(step);
    auto pending =
        has_first_layer() ? HyperConnection::Pending::spread : HyperConnection::Pending::none;
    run_layers(step, residual, [&](int index) {
      const Layer& layer = layers_[index];
      layer.to_attention.around(step, residual, pending, [&](Matrix input, Matrix output) {
        layer.attention(step, input, output, layer.summarizes ? summary_angles : window_angles);
      });
      layer.to_experts.around(step, residual, pending, [&](Matrix input, Matrix output) {
        layer.experts(step, input, output);
      });
      if (is_seen_after(index, step)) layer.to_experts.settle(step, residual, pending);
    });
  }

 private:
  struct Layer {
    HyperConnection to_attention;
    CompressedAttention attention;
    HyperConnection to_experts;
    ScoredMoe experts;
    bool summarizes;
  };

  Matrix collapse(Matrix residual) const override { return to_head_.value().collapse(residual); }

  Rope window_rope_;
  Rope summary_rope_;
  std::vector<Layer> layers_;
  std::optional<HyperConnection> to_head_;
};

}  // namespace

std::unique_ptr<LanguageModel> build_deepseek_v4(const Config& config, Loader& load) {
  return std::make_unique<DeepseekV4>(load, DeepseekShape(config));
}

}  // namespace keel::models
