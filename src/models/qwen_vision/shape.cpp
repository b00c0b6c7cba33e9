#include "models/qwen_vision/shape.h"

#include <fmt/core.h>

#include <cmath>

#include "models/language_model.h"

namespace keel::models::qwen_vision {
namespace {

// Sizes that are multiplied together, and so must be far smaller than an int.
int read_factor(const Config& config, std::string_view key, int fallback, int most) {
  const int size = config.size(key, fallback);
  if (size > most) config.reject(key, fmt::format("but the limit is {}", most));
  return size;
}

}  // namespace

Shape::Shape(const Config& config, VisionKind kind)
    : kind(kind),
      layers(read_layer_count(config, "depth")),
      hidden(read_factor(config, "hidden_size", 1152, 1 << 16)),
      inner(config.size("intermediate_size", 4304)),
      heads(config.size("num_heads", 16)),
      outputs(config.size("out_hidden_size", 3584)),
      patch(read_factor(config, "patch_size", is_older() ? 14 : 16, 256)),
      frames(read_factor(config, "temporal_patch_size", 2, 16)),
      merge(read_factor(config, "spatial_merge_size", 2, 16)),
      table_side(static_cast<int>(std::sqrt(config.size("num_position_embeddings", 2304)))),
      theta(config.section("rope_parameters").positive("rope_theta", 10000)) {
  if (hidden % heads != 0 || head_size() % 4 != 0) {
    config.reject("num_heads", "which does not divide hidden_size into multiples of 4");
  }
  if (table_side * table_side != config.size("num_position_embeddings", 2304)) {
    config.reject("num_position_embeddings", "which is not a square");
  }
  if (config.size("in_channels", media::kChannels) != media::kChannels) {
    config.reject("in_channels", "but pictures have 3");
  }
  const std::string_view activation = is_older() ? "silu" : "gelu_pytorch_tanh";
  if (config.text("hidden_act", activation) != activation) {
    config.reject("hidden_act", fmt::format("but only {} is supported", activation));
  }
  if (is_older()) {
    window = config.size("window_size", 112) / merge / patch;
    if (window == 0) config.reject("window_size", "which is less than a token");
    const char* key = "fullatt_block_indexes";
    whole_layers = config.has(key) ? config.indices(key) : std::vector{7, 15, 23, 31};
  }
  if (const Config rope = config.section("rope_parameters");
      rope.text("rope_type", "axial") != "axial") {
    rope.reject("rope_type", "but only axial is supported");
  }
}

}  // namespace keel::models::qwen_vision
