#include "models/bert/shape.h"

#include "models/language_model.h"

namespace keel::models::bert {

Shape::Shape(const Config& config, Variant variant)
    : layers(read_layer_count(config, "num_hidden_layers")),
      vocabulary(config.size("vocab_size")),
      positions(config.size("max_position_embeddings", 512)),
      token_types(config.size("type_vocab_size", 2)),
      hidden(config.size("hidden_size")),
      inner(config.size("intermediate_size")),
      heads(config.size("num_attention_heads")),
      norm{ops::NormKind::layer, static_cast<float>(config.positive("layer_norm_eps", 1e-12))},
      activation(read_gelu(config, "hidden_act")) {
  if (variant == Variant::roberta) padding = config.index("pad_token_id", 1);
  if (first_position() >= positions) config.reject("pad_token_id", "which leaves no positions");
  if (hidden % heads != 0 || head_size() > kLargestHead) {
    config.reject("num_attention_heads",
                  "which does not divide hidden_size into heads of up to 512");
  }
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    config.reject("position_embedding_type", "but only absolute is supported");
  }
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (config.flag(key, false)) config.reject(key, "which is not supported");
  }
}

void expect_one_label(const Config& config) {
  const bool named = config.has("id2label");
  const Config labels = config.section("id2label");
  if (named ? labels.has("0") && !labels.has("1") : config.size("num_labels", 2) == 1) return;
  config.reject(named ? "id2label" : "num_labels",
                "but only a classifier with one label, which reranks, is supported");
}

}  // namespace keel::models::bert
