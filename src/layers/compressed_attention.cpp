#include "layers/compressed_attention.h"

#include <cmath>

namespace keel::layers {
namespace {

using Spec = CompressedAttention::Spec;

Range heads_in(const Spec& spec, Range groups) { return groups.times(spec.heads / spec.groups); }

ops::HeadRecipe recipe_of(const Spec& spec, ops::KeyFormat format, bool is_normed = true) {
  return {format, {spec.rope_pairs, true}, is_normed, spec.norm.spec().epsilon};
}

ops::SparseAttention::Spec attention_of(const Loader& load, const Spec& spec, Range groups) {
  const IndexShape& index = spec.index;
  return {.query_heads = heads_in(spec, groups).count,
          .kv_heads = 1,
          .key = cached_head(load.precision(), spec.head_size, 2 * spec.rope_pairs),
          .blocks = {std::max(index.ratio, 1)},
          .top = index.ratio == 0  ? 0
                 : index.heads > 0 ? index.top
                                   : ops::SparseAttention::kAll,
          .window = spec.window,
          .scale = static_cast<float>(1 / std::sqrt(spec.head_size)),
          .served = load.precision().served,
          .has_sinks = true,
          .unturned_pairs = spec.rope_pairs};
}

ops::TurnHeads::Spec heads_of(const Loader& load, const Spec& spec,
                              const ops::SparseAttention::Spec& own) {
  const DType dtype = load.activation_dtype();
  const IndexShape& index = spec.index;
  return {{{recipe_of(spec, {spec.head_size, dtype}), own.query_heads, spec.head_size},
           {recipe_of(spec, own.key), 1, spec.head_size},
           {recipe_of(spec, {index.head_size, dtype}, false), index.heads, index.head_size}}};
}

Linear::Spec queries_of(Loader& load, const Spec& spec, Range groups) {
  Linear::Spec projection{
      .norm = {load, spec.prefix + "q_a_norm", spec.norm.spec(), spec.query_rank},
      .inputs = spec.query_rank,
      .parts = {{spec.prefix + "q_b_proj", spec.heads * spec.head_size}}};
  if (!load.share().is_whole())
    projection.parts[0].kept = {heads_in(spec, groups).times(spec.head_size)};
  if (spec.index.heads > 0) {
    projection.parts.push_back(
        {spec.prefix + "compressor.indexer.q_b_proj", spec.index.heads * spec.index.head_size});
  }
  return projection;
}

std::vector<Linear> projections_of(Loader& load, const Spec& spec, Range groups) {
  std::vector<Linear> projections;
  for (int group = groups.first; groups.holds(group); ++group) {
    projections.emplace_back(
        load, Linear::Spec{.inputs = spec.heads / spec.groups * spec.head_size,
                           .parts = {{.name = spec.prefix + "o_a_proj",
                                      .outputs = spec.groups * spec.group_rank,
                                      .kept = {Range{group, 1}.times(spec.group_rank)}}}});
  }
  return projections;
}

Linear::Spec output_of(const Share& share, const Spec& spec, Range groups) {
  Linear::Spec projection{.inputs = spec.groups * spec.group_rank,
                          .parts = {{spec.prefix + "o_b_proj", spec.hidden}},
                          .epilogue = ops::Epilogue::add};
  if (!share.is_whole()) projection.keep_inputs(share, groups.times(spec.group_rank));
  return projection;
}

}  // namespace

CompressedAttention::CompressedAttention(Loader& load, const Spec& spec, Range groups)
    : attend_(load.select<ops::SparseAttention>(attention_of(load, spec, groups))),
      turn_(load.select<ops::TurnHeads>(heads_of(load, spec, attend_.spec()))),
      keep_(load.select<ops::Keep>({})),
      down_(load, {.norm = spec.norm,
                   .inputs = spec.hidden,
                   .parts = {{spec.prefix + "q_a_proj", spec.query_rank},
                             {spec.prefix + "kv_proj", spec.head_size}},
                   .float_output = true}),
      up_(load, queries_of(load, spec, groups)),
      summaries_(summaries_of(load, spec)),
      groups_(projections_of(load, spec, groups)),
      output_(load, output_of(load.share(), spec, groups)),
      key_gain_(
          load.vector({{{spec.prefix + "kv_norm.weight", spec.head_size, 1, TensorRole::gain}}})),
      sinks_(load.vector({{{spec.prefix + "sinks", spec.heads, 1, TensorRole::bias}},
                          {{heads_in(spec, groups)}}})),
      latent_(load.rows("latent", down_.outputs(), DType::f32)),
      queries_(load.rows("queries", up_.outputs(), load.activation_dtype())),
      keys_(load.rows("keys", attend_.spec().key.bytes() / int{sizeof(float)}, DType::f32)),
      attended_(load.rows("attended", attend_.spec().query_heads * spec.head_size,
                          load.activation_dtype())),
      grouped_(load.rows("grouped", output_.inputs(), load.activation_dtype())),
      window_(load, spec.window - 1, keys_.columns, keys_.dtype) {}

// Softmaxes over gates magnify an error, so these projections are never quantized.
auto CompressedAttention::summaries_of(Loader& load, const Spec& spec) const
    -> std::optional<Summaries> {
  using enum ops::Summarize::Pooling;
  const IndexShape& index = spec.index;
  if (index.ratio == 0) return std::nullopt;
  const std::string at = spec.prefix + "compressor.";
  const ops::Blocks blocks{index.ratio};
  const bool picks = index.heads > 0;
  Linear::Spec projection{
      .norm = spec.norm, .inputs = spec.hidden, .stays_float = true, .float_output = true};
  const Compressor compressor(
      load, at, {recipe_of(spec, attend_.spec().key), blocks, picks ? overlapping : gated},
      projection);
  std::optional<Compressor> for_index;
  std::optional<ops::Planned<ops::PickBlocks>> pick;
  if (picks) {
    const ops::KeyFormat key{index.head_size, load.precision().cache};
    for_index.emplace(load, at + "indexer.",
                      ops::Summarize::Spec{recipe_of(spec, key), blocks, overlapping}, projection);
    projection.parts.push_back({at + "indexer.scorer.weights_proj", index.heads});
    pick = load.select<ops::PickBlocks>(
        {index.heads, key, blocks, index.top, index.context, true, load.precision().served});
  }
  const Linear project(load, projection);
  const int pooled = project.outputs() - index.heads;
  return Summaries{
      compressor,
      for_index,
      pick,
      project,
      load.aligned_rows("to pool", project.outputs()),
      {load, (picks ? 2 : 1) * index.ratio - 1, pooled, DType::f32},
      {load, index.ratio - 1, 2 * spec.rope_pairs, DType::f32},
      picks ? load.array<std::int32_t>("picked blocks", load.max_rows(), index.top) : nullptr};
}

ops::Keep::Args CompressedAttention::summarize(const Step& step, Matrix input, Matrix angles,
                                               Matrix index_queries) const {
  const Summaries& own = summaries_.value();
  const int weights = own.pick ? own.pick->spec().heads : 0;
  const int pooled = own.project.outputs() - weights;
  const ops::RecentRows recent = own.recent.with(step, own.projected.slice_columns(0, pooled));
  const ops::RecentRows recent_angles = own.angles.with(step, angles);
  own.project(step, input, own.projected);
  own.compressor(step, recent, recent_angles);
  if (own.pick && own.for_index) {
    (*own.for_index)(step, recent, recent_angles);
    (*own.pick)({step.batch, index_queries, own.projected.slice_columns(pooled, weights),
                 own.for_index->summaries(step), own.picks});
  }
  return {step.batch, {{}, recent, recent_angles}};
}

void CompressedAttention::project_heads(const Step& step, Matrix output) const {
  for (int i = 0; i < std::ssize(groups_); ++i) {
    const Linear& group = groups_[i];
    group(step, attended_.slice_columns(i * group.inputs(), group.inputs()),
          grouped_.slice_columns(i * group.outputs(), group.outputs()));
  }
  output_(step, grouped_, output);
}

void CompressedAttention::operator()(const Step& step, Matrix input, Matrix output,
                                     Matrix angles) const {
  const int rows = step.batch.rows;
  const Matrix queries = queries_.top(rows).slice_columns(0, attended_.columns);
  const Matrix index_queries =
      queries_.top(rows).slice_columns(queries.columns, up_.outputs() - queries.columns);
  const Matrix key = latent_.slice_columns(up_.inputs(), attend_.spec().key.size);
  down_(step, input, latent_);
  up_(step, latent_.slice_columns(0, up_.inputs()), queries_);
  turn_({step.batch, angles, {{queries}, {key, key_gain_.data(), keys_}, {index_queries}}});
  ops::Keep::Args kept =
      summaries_ ? summarize(step, input, angles, index_queries) : ops::Keep::Args{step.batch};
  kept.rings[0] = window_.with(step, keys_);
  attend_({.batch = step.batch,
           .queries = queries,
           .output = attended_.top(rows),
           .keys = summaries_ ? summaries_->compressor.summaries(step) : ops::PagedRows{},
           .window = kept.rings[0],
           .picks = summaries_ ? summaries_->picks : nullptr,
           .sinks = sinks_.data(),
           .angles = angles});
  keep_(kept);
  project_heads(step, output);
}

}  // namespace keel::layers
