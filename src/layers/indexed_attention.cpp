#include "layers/indexed_attention.h"

namespace keel::layers {
namespace {

enum Part : int { kQueries, kKeys, kValues, kIndexQueries, kIndexKey };

Norm index_norm(Loader& load, const IndexedAttention::Spec& spec, const char* name) {
  return {load, spec.prefix + name, spec.attention.key_norm.spec(), spec.index.head_size,
          TensorRole::gain_less_one};
}

ops::HeadRecipe normed_and_turned(const Attention::Spec& spec, ops::KeyFormat format) {
  return {format, {spec.rope_pairs}, true, spec.key_norm.spec().epsilon};
}

ops::TurnHeads::Spec heads_of(const Loader& load, const Attention::Spec& own,
                              const IndexShape& index) {
  const int size = own.head_size;
  const ops::KeyFormat cached = cached_head(load.precision(), size);
  const DType dtype = load.activation_dtype();
  return {{{normed_and_turned(own, {size, dtype}), own.query_heads, 2 * size},
           {normed_and_turned(own, cached), own.kv_heads, size},
           {{cached}, own.kv_heads, size},
           {normed_and_turned(own, {index.head_size, dtype}), index.heads, index.head_size}}};
}

Linear::Spec with_indexer(Linear::Spec projection, const IndexedAttention::Spec& spec) {
  projection.parts.push_back({.name = spec.prefix + "index_qk_proj",
                              .outputs = (spec.index.heads + 1) * spec.index.head_size,
                              .unbiased = true});
  return projection;
}

}  // namespace

IndexedAttention::IndexedAttention(Loader& load, const Spec& spec, const Attention::Divided& own)
    : attend_(
          load.select<ops::SparseAttention>({.query_heads = own.query_heads,
                                             .kv_heads = own.kv_heads,
                                             .key = cached_head(load.precision(), own.head_size),
                                             .blocks = {spec.index.ratio, own.first_key},
                                             .top = spec.index.top,
                                             .scale = own.scale,
                                             .served = load.precision().served,
                                             .gated = true})),
      pick_(load.select<ops::PickBlocks>({.heads = spec.index.heads,
                                          .key = {spec.index.head_size, load.precision().cache},
                                          .blocks = attend_.spec().blocks,
                                          .top = spec.index.top,
                                          .context = spec.index.context,
                                          .served = load.precision().served})),
      norms_{own.query_norm, own.key_norm, index_norm(load, spec, "q_layernorm"),
             index_norm(load, spec, "k_layernorm")},
      turn_(load.select<ops::TurnHeads>(heads_of(load, own, spec.index))),
      summarize_(load.select<ops::Summarize>(
          {normed_and_turned(own, pick_.spec().key), pick_.spec().blocks})),
      keep_(load.select<ops::Keep>({})),
      project_(load, with_indexer(own.qkv, spec)),
      output_(load, own.output),
      keys_(load, own.kv_heads * attend_.spec().key.bytes()),
      values_(load, own.kv_heads * attend_.spec().key.bytes()),
      summaries_(load, pick_.spec().key.bytes(), pick_.spec().blocks),
      index_keys_(load, spec.index.ratio - 1, spec.index.head_size, load.activation_dtype()),
      angles_(load, spec.index.ratio - 1, 2 * own.rope_pairs, DType::f32),
      projected_(load.rows("qkv", project_.outputs(), load.activation_dtype())),
      attended_(load.rows("attended", output_.inputs(), load.activation_dtype())),
      picks_(load.array<std::int32_t>("picked blocks", load.max_rows(), spec.index.top)) {}

Matrix IndexedAttention::part(const Step& step, int index) const {
  const auto width = [&](int kind) {
    return kind == kIndexKey ? pick_.spec().key.size
                             : turn_.spec().kinds[kind].heads * turn_.spec().kinds[kind].stride;
  };
  int first = 0;
  for (int kind = 0; kind < index; ++kind) first += width(kind);
  return projected_.top(step.batch.rows).slice_columns(first, width(index));
}

void IndexedAttention::store(const Step& step, Matrix input, Matrix angles) const {
  const auto gain = [&](int index) { return norms_[index].weights().gain; };
  project_(step, input, projected_);
  turn_({step.batch,
         angles,
         {{part(step, kQueries), gain(0)},
          {.input = part(step, kKeys), .gain = gain(1), .paged = keys_.in(step)},
          {.input = part(step, kValues), .paged = values_.in(step)},
          {part(step, kIndexQueries), gain(2)}}});
  const ops::RecentRows index_keys = index_keys_.with(step, part(step, kIndexKey));
  const ops::RecentRows recent_angles = angles_.with(step, angles);
  summarize_({step.batch, index_keys, 0, recent_angles, nullptr, gain(3), summaries_.in(step)});
  keep_({step.batch, {index_keys, recent_angles}});
}

void IndexedAttention::operator()(const Step& step, Matrix input, Matrix output,
                                  Matrix angles) const {
  store(step, input, angles);
  pick_({step.batch, part(step, kIndexQueries), {}, summaries_.in(step), picks_});
  attend_({.batch = step.batch,
           .queries = part(step, kQueries),
           .output = attended_.top(step.batch.rows),
           .keys = keys_.in(step),
           .values = values_.in(step),
           .picks = picks_});
  output_(step, attended_, output);
}

}  // namespace keel::layers
