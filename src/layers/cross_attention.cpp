#include "layers/cross_attention.h"

namespace keel::layers {

CrossAttention::CrossAttention(Loader& load, const Spec& spec)
    : CrossAttention(load, spec, {spec.heads, spec.heads, spec.head_size, load.precision().cache}) {
}

CrossAttention::CrossAttention(Loader& load, const Spec& spec, const ops::HeadShape& heads)
    : keys_and_values_(load, spec.keys_and_values),
      write_(load.select<ops::CacheWrite>({{0, heads.kv_heads, heads.head_size, heads.cache}})),
      query_(load, spec.query),
      attend_(load.select<ops::Attention>({.kind = ops::AttentionKind::cross,
                                           .heads = heads,
                                           .scale = spec.scale,
                                           .served = load.precision().served})),
      output_(load, spec.output),
      cache_(load.declare({StateKind::encoder, heads.token_bytes()})),
      queries_(load.rows("queries", query_.outputs(), load.activation_dtype())),
      attended_(load.rows("attended", output_.inputs(), load.activation_dtype())),
      source_positions_(spec.source_positions),
      aligned_(spec.aligned) {
  if (!aligned_.empty()) weigh_ = load.select<ops::AttentionWeights>({heads, spec.scale});
}

void CrossAttention::store(const Step& step, Matrix encoded, Matrix spare) const {
  keys_and_values_(step, encoded, spare);
  write_({.batch = step.batch, .qkv = spare.top(step.batch.rows), .cache = pages(step)});
}

void CrossAttention::operator()(const Step& step, Matrix residual) const {
  const Matrix queries = queries_.top(step.batch.rows);
  const Matrix attended = attended_.top(step.batch.rows);
  query_(step, residual, queries);
  attend_({step.batch, queries, attended, pages(step)});
  align(step, queries);
  output_(step, attended, residual);
}

void CrossAttention::align(const Step& step, Matrix queries) const {
  const auto& [first_row, weights] = step.alignment;
  if (!weigh_ || weights.rows == 0) return;
  for (const auto& [head, place] : aligned_) {
    (*weigh_)({step.batch, queries, pages(step), head, first_row,
               weights.slice_columns(place * source_positions_, source_positions_)});
  }
}

ops::KvPages CrossAttention::pages(const Step& step) const {
  return {step.state(cache_).base, step.state(cache_).stride};
}

}  // namespace keel::layers
