#include "layers/two_stream_block.h"

#include <cmath>

#include "layers/rope.h"

namespace keel::layers {
namespace {

constexpr float kStreamEpsilon = 1e-6F;

Linear::Spec heads_projection(const TwoStreamBlock::Spec& spec,
                              const std::vector<std::string>& names) {
  const int hidden = spec.hidden();
  Linear::Spec projection{.inputs = hidden, .bias = true};
  if (names.size() == 1) {
    projection.parts = {
        {names[0], 3 * hidden, false, fused_pairs_apart(spec.heads, spec.head_size)}};
  } else {
    const std::vector<Range> turned = pairs_apart(spec.heads, spec.head_size);
    projection.parts = {
        {names[0], hidden, false, turned}, {names[1], hidden, false, turned}, {names[2], hidden}};
  }
  return projection;
}

}  // namespace

auto TwoStreamBlock::load_stream(Loader& load, const Spec& spec, const Names& names) -> Stream {
  const auto gain = [&](const std::string& name) {
    return load.vector({.parts = {{name + ".weight", spec.head_size, 1, TensorRole::gain}},
                        .kept_rows = {pairs_apart(1, spec.head_size)}});
  };
  const auto linear = [&](const std::string& name, int inputs, int outputs,
                          ops::Epilogue epilogue = ops::Epilogue::none) {
    return Linear(
        load, {.inputs = inputs, .parts = {{name, outputs}}, .bias = true, .epilogue = epilogue});
  };
  return {{load, heads_projection(spec, names.qkv)},
          gain(names.query_norm),
          gain(names.key_norm),
          linear(names.output, spec.hidden(), spec.hidden()),
          linear(names.up, spec.hidden(), spec.inner, ops::Epilogue::gelu_tanh),
          linear(names.down, spec.inner, spec.hidden())};
}

TwoStreamBlock::TwoStreamBlock(Loader& load, const Spec& spec)
    : hidden_(spec.hidden()),
      streams_{load_stream(load, spec, spec.streams[0]), load_stream(load, spec, spec.streams[1])},
      modulate_(load.select<ops::Modulate>({hidden_, kStreamEpsilon})),
      write_(load.select<ops::CacheWrite>(
          {{spec.heads, spec.heads, spec.head_size, load.precision().cache},
           {ops::NormKind::rms, kStreamEpsilon},
           spec.head_size / 2})),
      attend_(
          load.select<ops::Attention>({.kind = ops::AttentionKind::full,
                                       .heads = write_.spec().heads,
                                       .scale = static_cast<float>(1 / std::sqrt(spec.head_size)),
                                       .served = load.precision().served})),
      inner_(load.rows("mlp", spec.inner, load.activation_dtype())) {}

Matrix TwoStreamBlock::part_of(Matrix table, int stream, int half, Modulation part) const {
  return table.slice_columns((stream * kModulations + half * kModulations / 2 + part) * hidden_,
                             hidden_);
}

void TwoStreamBlock::modulate(const TwoStreamBatch& batch, const Slab& slab, Matrix gates,
                              Matrix scales, Matrix shifts) const {
  modulate_({slab.of(batch.residual), slab.of(batch.passing), batch.time_rows + slab.first, gates,
             scales, shifts});
}

void TwoStreamBlock::store_keys(const TwoStreamBatch& batch, Matrix table, Matrix before) const {
  for (int index = 0; index < TwoStreamBatch::kStreams; ++index) {
    const Stream& stream = streams_[index];
    for (const Slab& slab : batch.streams[index]) {
      modulate(batch, slab, part_of(before, index, 1, gate), part_of(table, index, 0, scale),
               part_of(table, index, 0, shift));
      stream.qkv(slab.step, slab.of(batch.passing), slab.of(batch.heads));
      write_({slab.step.batch, slab.of(batch.heads), slab.of(batch.angles),
              stream.query_gain.data(), stream.key_gain.data(), batch.cache});
    }
  }
}

void TwoStreamBlock::finish(const TwoStreamBatch& batch, Matrix table, int streams) const {
  // The keys are in the cache by now, so the result takes their place.
  const Matrix queries = batch.heads.slice_columns(0, hidden_);
  const Matrix attended = batch.heads.slice_columns(hidden_, hidden_);
  for (const Slab& slab : batch.slabs)
    attend_({slab.step.batch, slab.of(queries), slab.of(attended), batch.cache});
  for (int index = 0; index < streams; ++index) {
    const Stream& stream = streams_[index];
    for (const Slab& slab : batch.streams[index]) {
      const Matrix passing = slab.of(batch.passing);
      stream.output(slab.step, slab.of(attended), passing);
      modulate(batch, slab, part_of(table, index, 0, gate), part_of(table, index, 1, scale),
               part_of(table, index, 1, shift));
      stream.up(slab.step, passing, inner_);
      stream.down(slab.step, inner_, passing);
    }
  }
}

void TwoStreamBlock::conclude(const TwoStreamBatch& batch, Matrix table, Matrix scales,
                              Matrix shifts) const {
  for (const Slab& slab : batch.streams[0])
    modulate(batch, slab, part_of(table, 0, 1, gate), scales, shifts);
}

}  // namespace keel::layers
