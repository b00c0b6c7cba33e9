#include "models/qwen_vision/tower.h"

#include <cmath>

#include "base/error.h"
#include "models/qwen_vision/block.h"
#include "models/qwen_vision/canvas.h"
#include "models/qwen_vision/merger.h"
#include "ops/embed.h"
#include "ops/gather.h"
#include "ops/rope_angles.h"

namespace keel::models {
namespace qwen_vision {
namespace {

using namespace layers;

// A convolution whose stride is its size is a projection of each patch.
Linear::Spec patch_projection(const Shape& shape, const std::string& root) {
  Linear::Spec spec = projection(root + "patch_embed.proj", shape.patch_values(), shape.hidden);
  spec.stored_shape = {shape.hidden, media::kChannels, shape.frames, shape.patch, shape.patch};
  spec.bias = !shape.is_older();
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
        int max_tokens, std::vector<int> tapped_layers)
      : shape_(shape),
        max_tokens_(max_tokens),
        canvas_(load, shape, heads, max_tokens),
        project_(load, patch_projection(shape, root)),
        frequencies_(load.constants(frequencies_of(shape))),
        rope_(
            load.select<ops::RopeAngles>({.pairs = shape.head_size() / 2, .axes = Patches::kAxes})),
        merge_(load, shape, root + "merger.", false),
        tapped_layers_(std::move(tapped_layers)) {
    if (shape.is_older()) {
      restore_order_ = load.select<ops::Gather>({shape.outputs});
    } else {
      table_ = &load.matrix({{position_table(shape, root)}});
      add_position_ = load.select<ops::Embed>({.table = table_->shape, .accumulate = true});
    }
    const char* list = shape.kind == VisionKind::omni ? "merger_list" : "deepstack_merger_list";
    for (std::size_t i = 0; i < tapped_layers_.size(); ++i)
      deep_mergers_.emplace_back(load, shape, fmt::format("{}{}.{}.", root, list, i), true);
    for (int index = 0; index < shape.layers; ++index) {
      blocks_.emplace_back(load,
                           block(load, shape, heads, fmt::format("{}blocks.{}.", root, index)));
    }
  }

  int max_tokens() const override { return max_tokens_; }
  int depth() const override { return static_cast<int>(deep_mergers_.size()); }

  void encode(const Media& media, Matrix output) const override {
    require(media.grid[0] == 1 && media.tokens() <= max_tokens_,
            "the vision tower takes one frame of at most {} tokens", max_tokens_);
    const Scene scene = canvas_.stage(media);
    embed(scene);
    const int tokens = media.tokens();
    for (int layer = 0, deep = 0; layer < std::ssize(blocks_); ++layer) {
      const bool is_whole =
          shape_.window == 0 || std::ranges::count(shape_.whole_layers, layer) > 0;
      blocks_[layer](is_whole ? scene : scene.windowed, scene.angles);
      if (deep == depth() || tapped_layers_[deep] != layer) continue;
      deep_mergers_[deep](scene, output.slice_rows((1 + deep) * tokens, tokens));
      ++deep;
    }
    if (!restore_order_) return merge_(scene, output);
    merge_(scene, scene.merged);
    for (const Slab& slab : scene.token_slabs)
      (*restore_order_)({scene.merged, scene.token_places + slab.first, slab.of(output)});
  }

 private:
  void embed(const Scene& scene) const {
    for (const Slab& slab : scene.slabs) {
      const Matrix residual = slab.of(scene.residual);
      project_(slab.step, slab.of(scene.activations(project_.inputs())), residual);
      for (int corner = 0; add_position_ && corner < Patches::kCorners; ++corner) {
        (*add_position_)({table_->data, scene.corners[corner] + slab.first, residual,
                          scene.shares[corner] + slab.first});
      }
      rope_(
          {frequencies_.data(), scene.places + Patches::kAxes * slab.first, slab.of(scene.angles)});
    }
  }

  Shape shape_;
  int max_tokens_;
  Canvas canvas_;
  Linear project_;
  const Weight* table_ = nullptr;
  std::optional<ops::Planned<ops::Embed>> add_position_;
  std::optional<ops::Planned<ops::Gather>> restore_order_;
  Vector frequencies_;
  ops::Planned<ops::RopeAngles> rope_;
  std::vector<EncoderLayer> blocks_;
  Merger merge_;
  std::vector<int> tapped_layers_;
  std::vector<Merger> deep_mergers_;
};

}  // namespace
}  // namespace qwen_vision

std::unique_ptr<MediaEncoder> build_qwen_vision(const Config& vision_config, layers::Loader& load,
                                                const std::string& root, int hidden, int max_tokens,
                                                VisionKind kind) {
  const qwen_vision::Shape shape(vision_config, kind);
  if (shape.outputs != hidden) {
    vision_config.reject("out_hidden_size", fmt::format("but the text model's is {}", hidden));
  }
  const ops::HeadShape heads{shape.heads, shape.heads, shape.padded_head_size(),
                             load.precision().served};
  const char* key = "deepstack_visual_indexes";
  std::vector<int> tapped;
  if (kind == VisionKind::omni || kind == VisionKind::qwen3_vl)
    tapped = vision_config.has(key) ? vision_config.indices(key) : std::vector{8, 16, 24};
  if (std::ranges::adjacent_find(tapped, std::greater_equal()) != tapped.end() ||
      (!tapped.empty() && tapped.back() >= shape.layers)) {
    vision_config.reject(key, "but must be layers of the tower, in order");
  }
  return std::make_unique<qwen_vision::Tower>(load, shape, heads, root, max_tokens,
                                              std::move(tapped));
}

}  // namespace keel::models
