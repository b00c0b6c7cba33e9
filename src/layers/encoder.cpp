#include "layers/encoder.h"

#include <algorithm>

namespace keel::layers {
namespace {

std::vector<EncoderLayer> build_layers(Loader& load, const std::vector<EncoderLayer::Spec>& specs) {
  std::vector<EncoderLayer> layers;
  layers.reserve(specs.size());
  for (const EncoderLayer::Spec& spec : specs) layers.emplace_back(load, spec);
  return layers;
}

}  // namespace

FullAttention::FullAttention(Loader& load, const Spec& spec)
    : qkv_(load, spec.qkv),
      write_(load.select<ops::CacheWrite>({.heads = spec.heads, .rope_pairs = spec.rope_pairs})),
      attend_(load.select<ops::Attention>({.kind = ops::AttentionKind::full,
                                           .heads = spec.heads,
                                           .scale = spec.scale,
                                           .served = load.precision().served})),
      output_(load, spec.output) {}

void FullAttention::operator()(const FlatBatch& batch, const Matrix& angles) const {
  const Matrix qkv = batch.activations(qkv_.outputs());
  for (const Slab& slab : batch.slabs) {
    qkv_(slab.step, slab.of(batch.residual), slab.of(qkv));
    write_({.batch = slab.step.batch,
            .qkv = slab.of(qkv),
            .angles = slab.of(angles),
            .cache = batch.cache});
  }
  // The keys are in the cache by now, so the result takes their place.
  const Matrix queries = qkv.slice_columns(0, output_.inputs());
  const Matrix attended = qkv.slice_columns(output_.inputs(), output_.inputs());
  for (const Slab& slab : batch.slabs) {
    attend_({slab.step.batch, slab.of(queries), slab.of(attended), batch.cache});
    output_(slab.step, slab.of(attended), slab.of(batch.residual));
  }
}

EncoderLayer::EncoderLayer(Loader& load, const Spec& spec)
    : attend_(load, {spec.qkv, spec.output, spec.heads, spec.scale, spec.rope_pairs}),
      up_(load, spec.up),
      down_(load, spec.down) {}

int EncoderLayer::widest_activations() const {
  return std::max(attend_.widest_activations(), up_.outputs());
}

void EncoderLayer::operator()(const FlatBatch& batch, const Matrix& angles) const {
  attend_(batch, angles);
  const Matrix inner = batch.activations(up_.outputs());
  for (const Slab& slab : batch.slabs) {
    up_(slab.step, slab.of(batch.residual), inner);
    down_(slab.step, inner, slab.of(batch.residual));
  }
}

EncoderStack::EncoderStack(Loader& load, const Spec& spec)
    : layers_(build_layers(load, spec.layers)),
      memory_(load, {.name = spec.name,
                     .max_tokens = spec.max_tokens,
                     .max_sequences = spec.max_sequences,
                     .hidden = spec.layers.at(0).qkv.inputs,
                     .widest_activations = layers_.at(0).widest_activations(),
                     .heads = spec.layers[0].heads}) {}

void EncoderStack::operator()(const FlatBatch& batch) const {
  for (const EncoderLayer& layer : layers_) layer(batch);
}

}  // namespace keel::layers
