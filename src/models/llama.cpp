#include "models/llama.h"

#include <cmath>

#include "base/error.h"
#include "layers/attention.h"
#include "layers/mlp.h"
#include "layers/rope.h"

namespace keel::models {
namespace {

using namespace layers;

constexpr int kLargestHead = 512;

struct Shape {
  Shape(const Config& config, const LlamaVariant& variant)
      : layers(read_layer_count(config, "num_hidden_layers")),
        vocabulary(config.size("vocab_size")),
        hidden(config.size("hidden_size")),
        inner(config.size("intermediate_size")),
        heads(config.size("num_attention_heads")),
        kv_heads(config.size("num_key_value_heads", heads)),
        head_size(config.size("head_dim", variant.default_head_size.value_or(hidden / heads))),
        tied(config.flag("tie_word_embeddings", false)),
        norm{ops::NormKind::rms, static_cast<float>(config.positive("rms_norm_eps", 1e-6))} {
    const std::string activation = config.text("hidden_act", "silu");
    if (activation != "silu" && activation != "swish") {
      config.reject("hidden_act", "but only silu is supported");
    }
    if (heads % kv_heads != 0) {
      config.reject("num_key_value_heads", "which does not divide num_attention_heads");
    }
    require(head_size > 0 && head_size % 2 == 0 && head_size <= kLargestHead,
            "{}: head_dim comes to {}, but must be even and from 2 to {}", config.origin(),
            head_size, kLargestHead);
    if (heads > Config::kLargest / head_size) config.reject("num_attention_heads", "too many");
    rope = read_rope(config, head_size,
                     config.size("max_position_embeddings", variant.default_positions));
  }

  int layers, vocabulary, hidden, inner, heads, kv_heads, head_size;
  bool tied;
  ops::NormSpec norm;
  RopeSpec rope;
};

Attention::Spec attention_of(Loader& load, const Shape& shape, const LlamaVariant& variant,
                             const std::string& layer, int window) {
  const std::string at = layer + "self_attn.";
  const int queries = shape.heads * shape.head_size;
  const int keys = shape.kv_heads * shape.head_size;
  const auto head_norm = [&](const char* name) {
    return variant.head_norms ? Norm(load, at + name, shape.norm, shape.head_size) : Norm();
  };
  return {
      .qkv = {.norm = {load, layer + "input_layernorm", shape.norm, shape.hidden},
              .inputs = shape.hidden,
              .parts = {{at + "q_proj", queries}, {at + "k_proj", keys}, {at + "v_proj", keys}},
              .bias = variant.qkv_bias,
              .sharding = Sharding::rows},
      .query_heads = shape.heads,
      .kv_heads = shape.kv_heads,
      .head_size = shape.head_size,
      .query_norm = head_norm("q_norm"),
      .key_norm = head_norm("k_norm"),
      .rope_pairs = shape.head_size / 2,
      .scale = static_cast<float>(1 / std::sqrt(shape.head_size)),
      .window = window < shape.rope.context ? window : 0,
      .output = {.inputs = queries,
                 .parts = {{at + "o_proj", shape.hidden}},
                 .bias = variant.output_bias,
                 .epilogue = ops::Epilogue::add,
                 .sharding = Sharding::columns},
  };
}

Mlp::Spec mlp_of(Loader& load, const Shape& shape, bool bias, const std::string& layer) {
  const std::string at = layer + "mlp.";
  return {
      .up = {.norm = {load, layer + "post_attention_layernorm", shape.norm, shape.hidden},
             .inputs = shape.hidden,
             .parts = {{at + "gate_proj", shape.inner}, {at + "up_proj", shape.inner}},
             .bias = bias,
             .epilogue = ops::Epilogue::swiglu,
             .sharding = Sharding::rows},
      .down = {.inputs = shape.inner,
               .parts = {{at + "down_proj", shape.hidden}},
               .bias = bias,
               .epilogue = ops::Epilogue::add,
               .sharding = Sharding::columns},
  };
}

class Llama final : public LanguageModel {
 public:
  Llama(Loader& load, const Shape& shape, const LlamaVariant& variant, const std::string& root)
      : LanguageModel(load,
                      {.embedding = root + "embed_tokens.weight",
                       .head = "lm_head.weight",
                       .tied = shape.tied,
                       .size = shape.vocabulary,
                       .hidden = shape.hidden,
                       .final_norm = {load, root + "norm", shape.norm, shape.hidden}},
                      shape.layers, shape.rope.context),
        rope_(load, shape.rope) {
    for (int index = 0; index < shape.layers; ++index) {
      const std::string layer = fmt::format("{}layers.{}.", root, index);
      const int window = variant.windows.empty() ? 0 : variant.windows[index];
      attention_.emplace_back(load, attention_of(load, shape, variant, layer, window));
      mlp_.emplace_back(load, mlp_of(load, shape, variant.mlp_bias, layer));
    }
  }

  void forward(const Step& step, Matrix residual) const override {
    const Matrix angles = rope_(step);
    run_layers(step, residual, [&](int layer) {
      attention_[layer](step, residual, angles);
      mlp_[layer](step, residual);
    });
  }

 private:
  Rope rope_;
  std::vector<Attention> attention_;
  std::vector<Mlp> mlp_;
};

}  // namespace

std::unique_ptr<LanguageModel> build_llama_variant(const Config& config, Loader& load,
                                                   const LlamaVariant& variant) {
  return std::make_unique<Llama>(load, Shape(config, variant), variant,
                                 prefix_in_use(load, "model.", "norm.weight"));
}

int read_sliding_window(const Config& config) {
  return config.is_null("sliding_window") ? 0 : config.size("sliding_window", 4096);
}

std::unique_ptr<LanguageModel> build_llama(const Config& config, Loader& load) {
  const bool bias = config.flag("attention_bias", false);
  return build_llama_variant(
      config, load,
      {.qkv_bias = bias, .output_bias = bias, .mlp_bias = config.flag("mlp_bias", false)});
}

std::unique_ptr<LanguageModel> build_mistral(const Config& config, Loader& load) {
  if (config.has("layer_types")) config.reject("layer_types", "but Mistral's layers are all alike");
  const std::vector windows(read_layer_count(config, "num_hidden_layers"),
                            read_sliding_window(config));
  return build_llama_variant(config, load, {.default_positions = 131072, .windows = windows});
}

}  // namespace keel::models
