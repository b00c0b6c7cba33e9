#include "models/qwen_vision/merger.h"

#include "models/qwen_vision/block.h"

namespace keel::models::qwen_vision {
namespace {

bool has_older_names(const Shape& shape) {
  return shape.is_older() || shape.kind == VisionKind::omni;
}

layers::Linear::Spec last_projection(const Shape& shape, const std::string& name) {
  layers::Linear::Spec spec = projection(name, shape.token_patches() * shape.hidden, shape.outputs);
  spec.float_output = true;
  return spec;
}

}  // namespace

Merger::Merger(layers::Loader& load, const Shape& shape, const std::string& at, bool norms_tokens)
    : normalize_(load.select<ops::Norm>(
          {shape.norm(), (norms_tokens ? shape.token_patches() : 1) * shape.hidden})),
      norm_(load, at + (has_older_names(shape) ? "ln_q" : "norm"), shape.norm(),
            normalize_.spec().columns),
      up_(load, projection(at + (has_older_names(shape) ? "mlp.0" : "linear_fc1"),
                           shape.token_patches() * shape.hidden,
                           shape.token_patches() * shape.hidden, ops::Epilogue::gelu_erf)),
      down_(load, last_projection(shape, at + (has_older_names(shape) ? "mlp.2" : "linear_fc2"))) {}

// A token's patches are neighbours, so a wider view joins them. Free memory follows it.
void Merger::operator()(const Scene& scene, Matrix output) const {
  const int width = normalize_.spec().columns;
  const Matrix rows{scene.residual.data, DType::f32,
                    scene.residual.rows / (width / scene.residual.columns), width, width};
  const bool norms_patches = width == scene.residual.columns;
  for (const layers::Slab& slab : norms_patches ? scene.slabs : scene.token_slabs)
    normalize_({norm_.weights(), slab.of(rows), slab.of(scene.activations(width))});
  const Matrix joined = scene.activations(up_.inputs());
  const int tokens = rows.rows / (joined.columns / width);
  const Matrix inner = joined.slice_rows(tokens, tokens);
  for (const layers::Slab& slab : scene.token_slabs) {
    up_(slab.step, slab.of(joined), inner);
    down_(slab.step, inner, slab.of(output));
  }
}

}  // namespace keel::models::qwen_vision
