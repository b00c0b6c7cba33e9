#include "layers/vocabulary.h"

#include "base/log.h"

namespace keel::layers {
namespace {

Vector load_bias(Loader& load, const Vocabulary::Spec& spec) {
  if (spec.bias.empty()) return {};
  return load.vector({{{.name = spec.bias,
                        .rows = spec.size,
                        .role = TensorRole::bias,
                        .shape = {1, spec.size}}}});
}

}  // namespace

// As in transformers, a tied table may be stored under either name or both, and two that differ
// are not tied after all.
Vocabulary::Tables Vocabulary::load_tables(Loader& load, const Spec& spec) {
  const TensorSpec embedding{.name = spec.embedding,
                             .rows = spec.size,
                             .columns = spec.hidden,
                             .role = TensorRole::vocabulary,
                             .stays_float = spec.stays_float};
  TensorSpec head = embedding;
  head.name = spec.head;
  const auto table = [&](const TensorSpec& tensor) { return &load.matrix({{tensor}}); };
  // exllamav3 stores a head even if it is tied.
  const bool may_be_trellis = (!spec.tied || load.tensors().contains(head.name)) &&
                              spec.bias.empty() &&
                              spec.final_norm.spec().kind != ops::NormKind::layer;
  if (may_be_trellis && load.tensors().trellis_shape(head)) {
    return {
        table(embedding), nullptr,
        Trellis(load,
                {{{load.trellis(head)},
                  {.inputs = spec.hidden, .outputs = spec.size, .norm = spec.final_norm.spec()}}},
                ops::Lanes::together)};
  }
  if (spec.tied) {
    const bool has_head = load.tensors().contains(head.name);
    const bool only_head = has_head && !load.tensors().contains(embedding.name);
    if (!has_head || only_head || load.is_copy(head, embedding)) {
      const Weight* shared = table(only_head ? head : embedding);
      return {shared, shared};
    }
    log::warning("tie_word_embeddings is set, but {} differs from {}, so both are loaded",
                 head.name, embedding.name);
  }
  return {table(embedding), table(head)};
}

Vocabulary::Vocabulary(Loader& load, const Spec& spec)
    : tables_(load_tables(load, spec)),
      embedding_(load, *tables_.embedding),
      final_norm_(spec.final_norm),
      bias_(load_bias(load, spec)),
      normalize_(load.select<ops::Norm>({final_norm_.spec(), spec.hidden})) {
  if (tables_.head == nullptr) return;
  project_.emplace(load.select<ops::Linear>(
      {tables_.head->shape, load.precision().served, final_norm_.spec(), !spec.bias.empty()},
      ops::Lanes::together));
}

void Vocabulary::last_hidden(const Norm& norm, Matrix residual, Matrix output) const {
  normalize_({norm.weights(), residual, output.top(residual.rows)});
}

void Vocabulary::logits(const Norm& norm, Matrix residual, Matrix output) const {
  if (!project_)
    return tables_.trellis_head.value()(norm.weights(), residual, output.top(residual.rows));
  (*project_)({tables_.head->data, bias_.data(), norm.weights(), residual,
               output.top(residual.rows), residual.rows});
}

}  // namespace keel::layers
