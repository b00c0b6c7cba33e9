#include "models/bert/bert.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "layers/embedding.h"
#include "layers/encoder.h"
#include "models/bert/heads.h"
#include "models/bert/shape.h"

namespace keel::models {
namespace bert {
namespace {

using namespace layers;

std::string find_root(const Loader& load) {
  for (const std::string root : {"bert.", "roberta."}) {
    if (load.tensors().contains(root + "embeddings.word_embeddings.weight")) return root;
  }
  return "";
}

PoolingInfo info_of(const Shape& shape, const SentenceSettings& settings,
                    const PoolingLimits& limits, int max_rows) {
  const int most = shape.positions - shape.first_position();
  const int context = limits.context.value_or(std::min(most, settings.context.value_or(most)));
  require(context <= most, "--max-model-len is {}, but the model has {} positions", context, most);
  return {.vocabulary = shape.vocabulary,
          .token_types = shape.token_types,
          .context = context,
          .outputs = settings.reranks ? 1 : shape.hidden,
          .step_inputs = std::min(limits.step_inputs, max_rows),
          .step_tokens = max_rows};
}

class Bert final : public TextEncoder {
 public:
  Bert(Loader& load, const Shape& shape, const SentenceSettings& settings,
       const PoolingLimits& limits)
      : device_(load.device()),
        shape_(shape),
        root_(find_root(load)),
        info_(info_of(shape, settings, limits, load.max_rows())),
        max_tokens_(std::max(info_.context, info_.step_tokens)),
        ids_(load.array<std::int32_t>("encoder ids", max_tokens_, kTables)),
        words_(load, table(load, "word", shape.vocabulary, TensorRole::vocabulary)),
        types_(load, table(load, "token_type", shape.token_types), Embedding::Mode::add),
        positions_(load, table(load, "position", shape.positions), Embedding::Mode::add),
        stack_(load, stack_spec(load)),
        head_(make_head(load, settings)) {}

  const PoolingInfo& info() const override { return info_; }
  int layers() const override { return shape_.layers; }

  std::vector<float> run(std::span<const PoolingInput> inputs) const override {
    std::vector<int> lengths;
    std::vector<std::int32_t> words, types, positions;
    for (const PoolingInput& input : inputs) {
      lengths.push_back(input.size());
      words.insert(words.end(), input.tokens.begin(), input.tokens.end());
      types.insert(types.end(), input.types.begin(), input.types.end());
      int next = shape_.first_position();
      for (const Token token : input.tokens) {
        positions.push_back(token == shape_.padding ? token : next++);
      }
    }
    const FlatBatch batch = stack_.stage(lengths);
    const auto embed = [&](const Embedding& table, const std::int32_t* ids) {
      for (const Slab& slab : batch.slabs) table(ids + slab.first, slab.of(batch.residual));
    };
    embed(words_, upload(device_, ids_, words));
    embed(types_, upload(device_, ids_ + max_tokens_, types));
    embed(positions_, upload(device_, ids_ + 2 * max_tokens_, positions));
    stack_(batch);
    return (*head_)(batch, lengths);
  }

 private:
  static constexpr int kTables = 3;

  const Weight& table(Loader& load, std::string_view name, int rows,
                      TensorRole role = TensorRole::projection) const {
    return load.matrix({{{.name = fmt::format("{}embeddings.{}_embeddings.weight", root_, name),
                          .rows = rows,
                          .columns = shape_.hidden,
                          .role = role,
                          .stays_float = role != TensorRole::vocabulary}}});
  }

  Norm norm_before(Loader& load, int layer) const {
    const std::string owner =
        layer == 0 ? "embeddings" : fmt::format("encoder.layer.{}.output", layer - 1);
    return {load, root_ + owner + ".LayerNorm", shape_.norm, shape_.hidden};
  }

  EncoderLayer::Spec layer_spec(Loader& load, int index) const {
    const std::string at = fmt::format("{}encoder.layer.{}.", root_, index);
    const int hidden = shape_.hidden;
    const auto back = [&](const std::string& name, int inputs) -> Linear::Spec {
      return {.inputs = inputs,
              .parts = {{at + name, hidden}},
              .bias = true,
              .epilogue = ops::Epilogue::add};
    };
    return {
        .qkv = {.norm = norm_before(load, index),
                .keeps_norm = true,
                .inputs = hidden,
                .parts = {{at + "attention.self.query", hidden},
                          {at + "attention.self.key", hidden},
                          {at + "attention.self.value", hidden}},
                .bias = true},
        .output = back("attention.output.dense", hidden),
        .up = {.norm = {load, at + "attention.output.LayerNorm", shape_.norm, hidden},
               .keeps_norm = true,
               .inputs = hidden,
               .parts = {{at + "intermediate.dense", shape_.inner}},
               .bias = true,
               .epilogue = shape_.activation},
        .down = back("output.dense", shape_.inner),
        .heads = {shape_.heads, shape_.heads, shape_.head_size(), load.precision().served},
        .scale = static_cast<float>(1 / std::sqrt(shape_.head_size())),
    };
  }

  EncoderStack::Spec stack_spec(Loader& load) const {
    EncoderStack::Spec spec{"encoder", {}, max_tokens_, info_.step_inputs};
    for (int index = 0; index < shape_.layers; ++index) {
      spec.layers.push_back(layer_spec(load, index));
    }
    return spec;
  }

  std::unique_ptr<PoolingHead> make_head(Loader& load, const SentenceSettings& settings) const {
    const Norm norm = norm_before(load, shape_.layers);
    if (!settings.reranks) {
      return make_embedding_head(load, settings, norm, shape_.hidden, max_tokens_);
    }
    const bool is_roberta = shape_.padding.has_value();
    return make_score_head(load, settings, norm, shape_.hidden,
                           is_roberta ? "classifier.dense" : root_ + "pooler.dense",
                           is_roberta ? "classifier.out_proj" : "classifier");
  }

  Device& device_;
  Shape shape_;
  std::string root_;
  PoolingInfo info_;
  int max_tokens_;
  std::int32_t* ids_;
  Embedding words_;
  Embedding types_;
  Embedding positions_;
  EncoderStack stack_;
  std::unique_ptr<PoolingHead> head_;
};

std::unique_ptr<TextEncoder> build(Variant variant, const Config& config, Loader& load,
                                   const SentenceSettings& settings, const PoolingLimits& limits) {
  if (settings.reranks) expect_one_label(config);
  return std::make_unique<Bert>(load, Shape(config, variant), settings, limits);
}

}  // namespace
}  // namespace bert

std::unique_ptr<TextEncoder> build_bert(const Config& config, layers::Loader& load,
                                        const SentenceSettings& settings,
                                        const PoolingLimits& limits) {
  return bert::build(bert::Variant::bert, config, load, settings, limits);
}

std::unique_ptr<TextEncoder> build_roberta(const Config& config, layers::Loader& load,
                                           const SentenceSettings& settings,
                                           const PoolingLimits& limits) {
  return bert::build(bert::Variant::roberta, config, load, settings, limits);
}

}  // namespace keel::models
