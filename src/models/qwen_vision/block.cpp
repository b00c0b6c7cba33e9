#include "models/qwen_vision/block.h"

#include <cmath>

#include "checkpoint/sources.h"

namespace keel::models::qwen_vision {
namespace {

using layers::Linear;
using layers::Loader;

// A projection out of the residual stream, with each `run` of outputs filled up to `padded`.
Linear::Spec widening(Linear::Spec spec, const layers::Norm& norm, int run, int padded) {
  spec.norm = norm;
  spec.arrange_outputs = [=](WeightSource rows) { return pad_rows(std::move(rows), run, padded); };
  return spec;
}

// The projection back into it.
Linear::Spec narrowing(const std::string& name, int inputs, int hidden, int run, int padded) {
  Linear::Spec spec = projection(name, inputs, hidden, ops::Epilogue::add);
  spec.arrange_inputs = [=](const WeightSource& rows) { return pad_columns(rows, run, padded); };
  return spec;
}

}  // namespace

Linear::Spec projection(const std::string& name, int inputs, int outputs, ops::Epilogue epilogue) {
  return {.inputs = inputs,
          .parts = {{name, outputs}},
          .bias = true,
          .epilogue = epilogue,
          .stays_float = true};
}

Block::Block(Loader& load, const Shape& shape, const ops::HeadShape& heads, const std::string& at)
    : qkv_(load, widening(projection(at + "attn.qkv", shape.hidden, 3 * shape.hidden),
                          {load, at + "norm1", kLayerNorm, shape.hidden}, shape.head_size(),
                          heads.head_size)),
      write_(load.select<ops::CacheWrite>({.heads = heads, .rope_pairs = shape.head_size() / 2})),
      attend_(load.select<ops::Attention>(
          {.kind = ops::AttentionKind::full,
           .heads = heads,
           .scale = static_cast<float>(1 / std::sqrt(shape.head_size())),
           .served = load.precision().served})),
      output_(load, narrowing(at + "attn.proj", shape.hidden, shape.hidden, shape.head_size(),
                              heads.head_size)),
      up_(load, widening(projection(at + "mlp.linear_fc1", shape.hidden, shape.inner,
                                    ops::Epilogue::gelu_tanh),
                         {load, at + "norm2", kLayerNorm, shape.hidden}, shape.inner,
                         shape.padded_inner())),
      down_(load, narrowing(at + "mlp.linear_fc2", shape.inner, shape.hidden, shape.inner,
                            shape.padded_inner())) {}

void Block::operator()(const Scene& scene) const {
  const Matrix qkv = scene.activations(qkv_.outputs());
  for (const Slab& slab : scene.slabs) {
    qkv_(slab.step, slab.of(scene.residual), slab.of(qkv));
    write_({.batch = slab.step.batch,
            .qkv = slab.of(qkv),
            .angles = slab.of(scene.angles),
            .cache = scene.cache});
  }
  // The keys are in the cache by now, so the result takes their place.
  const Matrix queries = qkv.slice_columns(0, output_.inputs());
  const Matrix attended = qkv.slice_columns(output_.inputs(), output_.inputs());
  for (const Slab& slab : scene.slabs) {
    attend_({slab.step.batch, slab.of(queries), slab.of(attended), scene.cache});
    output_(slab.step, slab.of(attended), slab.of(scene.residual));
  }
  const Matrix inner = scene.activations(up_.outputs());
  for (const Slab& slab : scene.slabs) {
    up_(slab.step, slab.of(scene.residual), inner);
    down_(slab.step, inner, slab.of(scene.residual));
  }
}

}  // namespace keel::models::qwen_vision
