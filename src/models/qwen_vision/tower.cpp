#include "models/qwen_vision/tower.h"

#include <cmath>

#include "base/error.h"
#include "models/qwen_vision/block.h"
#include "models/qwen_vision/canvas.h"
#include "ops/embed.h"
#include "ops/rope_angles.h"

namespace keel::models {
namespace qwen_vision {
namespace {

using namespace layers;

// A convolution whose stride is its size is a projection of each patch.
Linear::Spec patch_projection(const Shape& shape, const std::string& root) {
  Linear::Spec spec = projection(root + "patch_embed.proj", shape.patch_values(), shape.hidden);
  spec.stored_shape = {shape.hidden, media::kChannels, shape.frames, shape.patch, shape.patch};
  spec.float_output = true;
  return spec;
}

Linear::Spec last_projection(const Shape& shape, const std::string& root) {
  Linear::Spec spec =
      projection(root + "merger.linear_fc2", shape.token_patches() * shape.hidden, shape.outputs);
  spec.float_output = true;
  return spec;
}

TensorSpec position_table(const Shape& shape, const std::string& root) {
  return {.name = root + "pos_embed.weight",
          .rows = shape.table_side * shape.table_side,
          .columns = shape.hidden,
          .stays_float = true};
}

// The first half of a head's pairs turn with the patch's row, and the rest with its column.
std::vector<float> frequencies_of(const Shape& shape) {
  const int each = shape.head_size() / 4;
  std::vector<float> frequencies(shape.head_size());
  for (int pair = 0; pair < each; ++pair) {
    frequencies[pair] = frequencies[3 * each + pair] =
        1 / std::pow(static_cast<float>(shape.theta),
                     static_cast<float>(pair) / static_cast<float>(each));
  }
  return frequencies;
}

class Tower final : public MediaEncoder {
 public:
  Tower(Loader& load, const Shape& shape, const ops::HeadShape& heads, const std::string& root,
        int max_tokens)
      : max_tokens_(max_tokens),
        canvas_(load, shape, heads, max_tokens),
        project_(load, patch_projection(shape, root)),
        table_(&load.matrix({{position_table(shape, root)}})),
        add_position_(load.select<ops::Embed>({.table = table_->shape, .accumulate = true})),
        frequencies_(load.constants(frequencies_of(shape))),
        rope_(
            load.select<ops::RopeAngles>({.pairs = shape.head_size() / 2, .axes = Patches::kAxes})),
        last_norm_(load, root + "merger.norm", kLayerNorm, shape.hidden),
        normalize_(load.select<ops::Norm>({kLayerNorm, shape.hidden})),
        merge_(load, projection(root + "merger.linear_fc1", shape.token_patches() * shape.hidden,
                                shape.token_patches() * shape.hidden, ops::Epilogue::gelu_erf)),
        output_(load, last_projection(shape, root)) {
    for (int index = 0; index < shape.layers; ++index) {
      blocks_.emplace_back(load,
                           block(load, shape, heads, fmt::format("{}blocks.{}.", root, index)));
    }
  }

  int max_tokens() const override { return max_tokens_; }

  void encode(const Media& media, Matrix output) const override {
    require(media.grid[0] == 1 && media.tokens() <= max_tokens_,
            "the vision tower takes one frame of at most {} tokens", max_tokens_);
    const Scene scene = canvas_.stage(media);
    embed(scene);
    for (const EncoderLayer& layer : blocks_) layer(scene, scene.angles);
    merge(scene, output);
  }

 private:
  void embed(const Scene& scene) const {
    for (const Slab& slab : scene.slabs) {
      const Matrix residual = slab.of(scene.residual);
      project_(slab.step, slab.of(scene.activations(project_.inputs())), residual);
      for (int corner = 0; corner < Patches::kCorners; ++corner) {
        add_position_({table_->data, scene.corners[corner] + slab.first, residual,
                       scene.shares[corner] + slab.first});
      }
      rope_(
          {frequencies_.data(), scene.places + Patches::kAxes * slab.first, slab.of(scene.angles)});
    }
  }

  void merge(const Scene& scene, Matrix output) const {
    const Matrix patches = scene.activations(scene.residual.columns);
    for (const Slab& slab : scene.slabs) {
      normalize_({last_norm_.weights(), slab.of(scene.residual), slab.of(patches)});
    }
    // A token's patches are neighbours, so a wider view joins them. Free memory follows it.
    const Matrix joined = scene.activations(merge_.inputs());
    const int tokens = patches.rows / (joined.columns / patches.columns);
    const Matrix inner = joined.slice_rows(tokens, tokens);
    for (const Slab& slab : scene.token_slabs) {
      merge_(slab.step, slab.of(joined), inner);
      output_(slab.step, inner, slab.of(output));
    }
  }

  int max_tokens_;
  Canvas canvas_;
  Linear project_;
  const Weight* table_;
  ops::Planned<ops::Embed> add_position_;
  Vector frequencies_;
  ops::Planned<ops::RopeAngles> rope_;
  std::vector<EncoderLayer> blocks_;
  Norm last_norm_;
  ops::Planned<ops::Norm> normalize_;
  Linear merge_;
  Linear output_;
};

}  // namespace
}  // namespace qwen_vision

std::unique_ptr<MediaEncoder> build_qwen_vision(const Config& vision_config, layers::Loader& load,
                                                const std::string& root, int hidden,
                                                int max_tokens) {
  const qwen_vision::Shape shape(vision_config);
  if (shape.outputs != hidden) {
    vision_config.reject("out_hidden_size", fmt::format("but the text model's is {}", hidden));
  }
  const ops::HeadShape heads{shape.heads, shape.heads, shape.padded_head_size(),
                             load.precision().served};
  return std::make_unique<qwen_vision::Tower>(load, shape, heads, root, max_tokens);
}

}  // namespace keel::models
