#include "layers/attention.h"

#include <numeric>

#include "checkpoint/sources.h"

namespace keel::layers {
namespace {

// Takes the gates out from between the query heads.
WeightSource gates_first(const WeightSource& source, int heads, int head_size) {
  std::vector<std::int32_t> picks(source.rows / head_size);
  std::iota(picks.begin(), picks.end(), 0);
  for (int head = 0; head < heads; ++head) {
    picks[head] = 2 * head + 1;
    picks[heads + head] = 2 * head;
  }
  return pick_rows(source, std::move(picks), head_size);
}

Linear::Spec projection_of(const Attention::Spec& spec) {
  Linear::Spec projection = spec.qkv;
  if (spec.stores_alone) projection.parts.resize(1);
  if (spec.gated) {
    projection.arrange_outputs = [&spec](const WeightSource& source) {
      return gates_first(source, spec.query_heads, spec.head_size);
    };
  }
  return projection;
}

ops::HeadShape heads_of(const Loader& load, const Attention::Spec& spec) {
  return {spec.query_heads, spec.kv_heads, spec.head_size, load.precision().cache,
          load.precision().cache_codes};
}

Matrix columns_from(Matrix matrix, int first) {
  return matrix.slice_columns(first, matrix.columns - first);
}

}  // namespace

Attention::Divided Attention::divide(const Share& share, Spec spec) {
  if (share.is_whole()) return {std::move(spec)};
  const auto [queries, keys] = share.of_heads(spec.query_heads, spec.kv_heads, "attention");
  spec.query_heads = queries.count;
  spec.kv_heads = keys.count;
  spec.qkv.parts.at(0).kept = {queries.times((spec.gated ? 2 : 1) * spec.head_size)};
  spec.qkv.parts.at(1).kept = spec.qkv.parts.at(2).kept = {keys.times(spec.head_size)};
  spec.output.keep_inputs(share, queries.times(spec.head_size));
  return {std::move(spec)};
}

Attention::Attention(Loader& load, const Spec& spec)
    : Attention(load, divide(load.share(), spec)) {}

Attention::Attention(Loader& load, const Divided& spec)
    : project_(load, projection_of(spec)),
      query_norm_(spec.query_norm),
      key_norm_(spec.key_norm),
      write_(load.select<ops::CacheWrite>(
          {heads_of(load, spec), query_norm_.spec(), spec.rope_pairs})),
      attend_(load.select<ops::Attention>(
          {spec.window > 0 ? ops::AttentionKind::windowed : ops::AttentionKind::causal,
           write_.spec().heads, spec.scale, spec.window, load.precision().served, spec.gated,
           spec.first_key})),
      output_(load, spec.output),
      cache_(load.declare({spec.window > 0 ? StateKind::window : StateKind::paged,
                           write_.spec().heads.token_bytes(), spec.window})),
      attended_(load.rows("attended", output_.inputs(), load.activation_dtype())) {
  if (spec.stores_alone) {
    Linear::Spec projection = spec.qkv;
    projection.parts.erase(projection.parts.begin());
    ops::CacheWrite::Spec write = write_.spec();
    write.heads.query_heads = 0;
    apart_ = {{load, projection}, load.select<ops::CacheWrite>(write)};
  }
  const int columns = project_.outputs() + (apart_ ? apart_->project.outputs() : 0);
  projected_ = load.rows("qkv", columns, load.activation_dtype());
}

void Attention::operator()(const Step& step, Matrix residual, Matrix angles) const {
  const Matrix projected = projected_.top(step.batch.rows);
  const Matrix attended = attended_.top(step.batch.rows);
  const Matrix gates = projected.slice_columns(0, attend_.spec().gated ? attended.columns : 0);
  const Matrix qkv = columns_from(projected, gates.columns);
  project_(step, residual, projected.slice_columns(0, project_.outputs()));
  if (apart_) apart_->project(step, residual, columns_from(projected, project_.outputs()));
  write(write_, step, qkv, angles);
  attend_({.batch = step.batch,
           .queries = qkv.slice_columns(0, attended.columns),
           .output = attended,
           .cache = pages(step),
           .gates = gates});
  output_(step, attended, residual);
}

void Attention::store(const Step& step, Matrix residual, Matrix angles) const {
  const Matrix heads = columns_from(projected_.top(step.batch.rows), project_.outputs());
  apart_.value().project(step, residual, heads);
  write(apart_->write, step, heads, angles);
}

void Attention::write(const ops::Planned<ops::CacheWrite>& op, const Step& step, Matrix heads,
                      Matrix angles) const {
  op({step.batch, heads, angles, query_norm_.weights().gain, key_norm_.weights().gain,
      pages(step)});
}

ops::KvPages Attention::pages(const Step& step) const {
  return {step.state(cache_).base, step.state(cache_).stride};
}

}  // namespace keel::layers
