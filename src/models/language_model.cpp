#include "models/language_model.h"

#include "base/error.h"

namespace keel::models {

LanguageModel::LanguageModel(layers::Loader& load, const layers::Vocabulary::Spec& vocabulary,
                             int layers, int context, bool wants_axes)
    : device_(load.device()),
      info_{.vocabulary = vocabulary.size,
            .context = context,
            .layers = layers,
            .hidden = vocabulary.hidden,
            .max_drafts = load.features().max_drafts,
            .wants_axes = wants_axes,
            .adapters = static_cast<int>(load.features().adapters.size())},
      own_layers_{0, layers} {
  if (load.leads()) vocabulary_.emplace(load, vocabulary);
}

void LanguageModel::build_layers(layers::Loader& load, FunctionRef<void(int)> build) {
  ranks_ = load.features().ranks;
  own_layers_ = load.build_layers(info_.layers, build);
}

void LanguageModel::declare_source(int encoder_context, int alignment_heads) {
  info_.encoder_context = encoder_context;
  info_.alignment_heads = alignment_heads;
}

void LanguageModel::declare_streams(const layers::Loader& load, int count) {
  require(load.features().adapters.empty(),
          "--lora-modules does not apply to a model with hyper-connections");
  info_.streams = count;
}

void LanguageModel::adopt(std::unique_ptr<layers::Resources> resources) {
  info_.states = resources->states;
  resources_ = std::move(resources);
}

void LanguageModel::embed(const Step& step, Matrix residual) const {
  vocabulary().embed(step.batch.tokens,
                     residual.top(step.batch.rows).slice_columns(0, info_.hidden));
}

void LanguageModel::last_hidden(Matrix residual, Matrix output) const {
  vocabulary().last_hidden(vocabulary().final_norm(), collapse(residual), output);
}

void LanguageModel::logits(Matrix residual, Matrix output) const {
  vocabulary().logits(vocabulary().final_norm(), collapse(residual), output);
}

void LanguageModel::run_layers(const Step& step, Matrix residual,
                               FunctionRef<void(int)> layer) const {
  for (const Tap& tap : step.taps) {
    require(tap.layer >= 0 && tap.layer < info_.layers, "a model of {} layers has no layer {}",
            info_.layers, tap.layer);
  }
  const std::size_t bytes = sizeof(float) * step.batch.rows * info_.residual_columns();
  if (ranks_ != nullptr && reads_tokens_)
    ranks_->share_tokens(const_cast<Token*>(step.batch.tokens), step.batch.rows);
  if (ranks_ != nullptr) ranks_->enter_stage(residual.top(step.batch.rows));
  for (int index = own_layers_.first; own_layers_.holds(index); ++index) {
    layer(index - own_layers_.first);
    for (const Tap& tap : step.taps) {
      if (tap.layer == index) device_.copy(tap.output.data, residual.data, bytes);
    }
  }
  if (ranks_ != nullptr) ranks_->leave_stage(residual.top(step.batch.rows));
}

void LanguageModel::finish_layer(int layer, const Step& step, Matrix residual,
                                 FunctionRef<void(const Step&, Matrix)> block) const {
  if (own_layers_.first + layer + 1 < info_.layers || step.unread == 0)
    return block(step, residual);
  const auto run = [&](int first, int end) {
    if (first == end) return;
    const ops::Batch rows{.rows = end - first,
                          .decode_rows = std::max(step.batch.decode_rows - first, 0),
                          .row_segments = step.batch.row_segments + first,
                          .segments = step.batch.segments};
    block({rows}, residual.slice_rows(first, end - first));
  };
  run(0, step.first_unread);
  run(step.first_unread + step.unread, step.batch.rows);
}

int read_size_up_to(const Config& config, std::string_view key, int limit,
                    std::optional<int> fallback) {
  const int size = config.size(key, fallback);
  if (size > limit) config.reject(key, fmt::format("but the limit is {}", limit));
  return size;
}

int read_layer_count(const Config& config, std::string_view key) {
  // Layers are planned before the weights are totalled, which must not itself exhaust memory.
  constexpr int kMostLayers = 4096;
  return read_size_up_to(config, key, kMostLayers);
}

ops::Streams read_streams(const Config& config, std::string_view key, int hidden) {
  constexpr int kWidest = 1 << 20;
  if (hidden > kWidest) config.reject("hidden_size", fmt::format("but the limit is {}", kWidest));
  return {read_size_up_to(config, key, ops::Streams::kMost, 4), hidden};
}

ops::Epilogue read_gelu(const Config& config, std::string_view key) {
  const std::string name = config.text(key, "gelu");
  if (name == "gelu") return ops::Epilogue::gelu_erf;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return ops::Epilogue::gelu_tanh;
  config.reject(key, "but only gelu and its tanh form are supported");
}

std::string prefix_in_use(const layers::Loader& load, const std::string& prefix,
                          const std::string& probe) {
  return load.tensors().contains(probe) ? "" : prefix;
}

}  // namespace keel::models
