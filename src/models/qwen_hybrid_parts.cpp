#include "models/qwen_hybrid_parts.h"

#include "base/log.h"
#include "models/language_model.h"
#include "models/qwen_vision/tower.h"

namespace keel::models {

HybridParts::HybridParts(const Config& config, const layers::Loader& load,
                         const std::string& text_probe, const std::string& head_probe) {
  const TensorStore& tensors = load.tensors();
  for (const std::string root : {"model.", "language_model.", ""}) {
    if (tensors.contains(root + text_probe)) text = root;
  }
  draft_head = load.features().draft_head && allows_draft_head(config) &&
               (tensors.is_random() || tensors.contains(head_probe));
  if (load.features().max_picture_tokens == 0 || !config.has("vision_config")) return;

  const std::string visual = prefix_in_use(load, "model.", "visual.pos_embed.weight") + "visual.";
  if (tensors.is_random() || tensors.contains(visual + "pos_embed.weight")) {
    tower = visual;
  } else {
    log::warning("{} has a vision_config, but the weights have no {}*, so pictures are refused",
                 config.origin(), visual);
  }
}

// Text stands at the same position on every axis, so only pictures need them.
layers::RopeSpec HybridParts::rope_of(const HybridShape& shape) const {
  layers::RopeSpec rope = shape.blocks.rope;
  if (tower) rope.axes = shape.rope_axes;
  return rope;
}

std::unique_ptr<MediaEncoder> HybridParts::build_tower(const Config& config, layers::Loader& load,
                                                       int hidden) const {
  if (!tower) return nullptr;
  return build_qwen_vision(config.section("vision_config"), load, *tower, hidden,
                           load.features().max_picture_tokens);
}

}  // namespace keel::models
