#include "models/gpt2.h"

#include <fmt/core.h>

#include <cmath>

#include "layers/attention.h"
#include "layers/mlp.h"

namespace keel::models {
namespace {

using namespace layers;

struct Shape {
  explicit Shape(const Config& config)
      : layers(read_layer_count(config, "n_layer")),
        vocabulary(config.size("vocab_size")),
        positions(config.size("n_positions", 1024)),
        hidden(config.size("n_embd")),
        inner(config.size("n_inner", 4 * hidden)),
        heads(config.size("n_head")),
        tied(config.flag("tie_word_embeddings", true)),
        scale_by_head(config.flag("scale_attn_weights", true)),
        scale_by_layer(config.flag("scale_attn_by_inverse_layer_idx", false)),
        norm{ops::NormKind::layer,
             static_cast<float>(config.positive("layer_norm_epsilon", 1e-5))} {
    const std::string activation = config.text("activation_function", "gelu_new");
    if (activation != "gelu_new" && activation != "gelu_pytorch_tanh" &&
        activation != "gelu_fast") {
      config.reject("activation_function",
                    "but only the tanh form of GELU (gelu_new) is supported");
    }
    if (hidden % heads != 0) config.reject("n_head", "which does not divide n_embd");
    if (config.flag("add_cross_attention", false)) {
      config.reject("add_cross_attention", "which is not supported");
    }
  }

  int layers, vocabulary, positions, hidden, inner, heads;
  bool tied, scale_by_head, scale_by_layer;
  ops::NormSpec norm;
};

Linear::Spec conv1d(const std::string& name, int inputs, int outputs, ops::Epilogue epilogue,
                    const Norm& norm = {}) {
  return {.norm = norm,
          .inputs = inputs,
          .parts = {{name, outputs}},
          .bias = true,
          .epilogue = epilogue,
          .transposed = true};
}

Attention::Spec attention_of(Loader& load, const Shape& shape, const std::string& at, int index) {
  const int head_size = shape.hidden / shape.heads;
  const double divisor =
      (shape.scale_by_head ? std::sqrt(head_size) : 1) * (shape.scale_by_layer ? index + 1 : 1);
  return {
      .qkv = conv1d(at + "attn.c_attn", shape.hidden, 3 * shape.hidden, ops::Epilogue::none,
                    {load, at + "ln_1", shape.norm, shape.hidden}),
      .query_heads = shape.heads,
      .kv_heads = shape.heads,
      .head_size = head_size,
      .scale = static_cast<float>(1 / divisor),
      .output = conv1d(at + "attn.c_proj", shape.hidden, shape.hidden, ops::Epilogue::add),
  };
}

Mlp::Spec mlp_of(Loader& load, const Shape& shape, const std::string& at) {
  return {
      .up = conv1d(at + "mlp.c_fc", shape.hidden, shape.inner, ops::Epilogue::gelu_tanh,
                   {load, at + "ln_2", shape.norm, shape.hidden}),
      .down = conv1d(at + "mlp.c_proj", shape.inner, shape.hidden, ops::Epilogue::add),
  };
}

// A few channels of the last hidden state are hundreds of times the rest, so even an 8-bit head
// would cost several percent of perplexity.
Vocabulary::Spec vocabulary_of(Loader& load, const Shape& shape, const std::string& root) {
  return {.embedding = root + "wte.weight",
          .head = "lm_head.weight",
          .tied = shape.tied,
          .size = shape.vocabulary,
          .hidden = shape.hidden,
          .final_norm = {load, root + "ln_f", shape.norm, shape.hidden},
          .stays_float = true};
}

TensorSpec positions_of(const Shape& shape, const std::string& root) {
  return {.name = root + "wpe.weight",
          .rows = shape.positions,
          .columns = shape.hidden,
          .stays_float = true};
}

class Gpt2 final : public LanguageModel {
 public:
  Gpt2(Loader& load, const Shape& shape, const std::string& root)
      : LanguageModel(load, vocabulary_of(load, shape, root), shape.layers, shape.positions),
        positions_(load, load.matrix({{positions_of(shape, root)}}), Embedding::Mode::add) {
    for (int index = 0; index < shape.layers; ++index) {
      const std::string layer = fmt::format("{}h.{}.", root, index);
      attention_.emplace_back(load, attention_of(load, shape, layer, index));
      mlp_.emplace_back(load, mlp_of(load, shape, layer));
    }
  }

  // Positions are added here, not in embed(), so that a caller's own embeddings get them too.
  void forward(const Step& step, Matrix residual) const override {
    positions_(step.batch.positions, residual.top(step.batch.rows));
    run_layers(step, residual, [&](int layer) {
      attention_[layer](step, residual);
      finish_layer(layer, step, residual, mlp_[layer]);
    });
  }

 private:
  Embedding positions_;
  std::vector<Attention> attention_;
  std::vector<Mlp> mlp_;
};

}  // namespace

std::unique_ptr<LanguageModel> build_gpt2(const Config& config, Loader& load) {
  return std::make_unique<Gpt2>(load, Shape(config),
                                prefix_in_use(load, "transformer.", "ln_f.weight"));
}

}  // namespace keel::models
