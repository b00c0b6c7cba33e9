#include "models/qwen_image/shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/language_model.h"

namespace keel::models::qwen_image {
namespace {

constexpr int kWidestTransformer = 8192;

void read_qwen(const Config& config, Shape& shape) {
  for (const char* key : {"guidance_embeds", "use_additional_t_cond", "use_layer3d_rope"}) {
    if (config.flag(key, false)) config.reject(key, "which is not supported");
  }
  if (config.size("patch_size", 2) != Shape::kPatchSide) config.reject("patch_size", "not 2");
  shape.head_size =
      read_size_up_to(config, "attention_head_dim", kWidestTransformer / shape.heads, 128);
  shape.inner = 4 * shape.hidden();
  shape.channels = read_size_up_to(config, "out_channels", 256, 16);
  if (config.size("in_channels", 64) != shape.patch_values())
    config.reject("in_channels", "not four times out_channels");
  shape.text_width = config.size("joint_attention_dim", 3584);
  shape.references_are_clean = config.flag("zero_cond_t", false);
}

void read_joy(const Config& config, Shape& shape) {
  if (config.has("patch_size") && config.indices("patch_size") != std::vector{1, 2, 2})
    config.reject("patch_size", "not [1, 2, 2]");
  const int hidden = read_size_up_to(config, "hidden_size", kWidestTransformer, 3072);
  if (hidden % shape.heads != 0)
    config.reject("num_attention_heads", "which does not divide hidden_size");
  shape.head_size = hidden / shape.heads;
  const double ratio = config.positive("mlp_width_ratio", 4);
  if (ratio < 1 || ratio > 16) config.reject("mlp_width_ratio", "not from 1 to 16");
  shape.inner = static_cast<int>(hidden * ratio);
  shape.channels = read_size_up_to(config, "in_channels", 256, 16);
  if (config.size("out_channels", shape.channels) != shape.channels)
    config.reject("out_channels", "not in_channels");
  shape.text_width = config.size("text_dim", 4096);
  shape.theta = config.positive("theta", 256);
  shape.turns_text = config.text("rope_type", "rope") == "mrope";
}

}  // namespace

Shape::Shape(const Config& config)
    : is_joy(config.text("_class_name") == "JoyImageEditTransformer3DModel"),
      layers(read_size_up_to(config, "num_layers", 256)),
      heads(read_size_up_to(config, "num_attention_heads", 256, 24)) {
  if (!is_joy && config.text("_class_name") != "QwenImageTransformer2DModel") {
    config.reject("_class_name",
                  "not QwenImageTransformer2DModel or JoyImageEditTransformer3DModel");
  }
  (is_joy ? read_joy : read_qwen)(config, *this);
  const char* key = is_joy ? "rope_dim_list" : "axes_dims_rope";
  axis_widths = config.has(key) ? config.indices(key) : std::vector{16, 56, 56};
  if (axis_widths.size() != ops::kRopeAxes ||
      std::reduce(axis_widths.begin(), axis_widths.end()) != head_size ||
      std::ranges::any_of(axis_widths, [](int width) { return width % 2 != 0; })) {
    config.reject(key, fmt::format("but must be three even parts of a head of {}", head_size));
  }
}

std::string Shape::block_name(int index) const {
  return fmt::format("{}_blocks.{}.", is_joy ? "double" : "transformer", index);
}

layers::TwoStreamBlock::Spec Shape::block(int index) const {
  const std::string at = block_name(index) + "attn.";
  layers::TwoStreamBlock::Spec spec{heads, head_size, inner};
  spec.streams = {
      {{{at + "to_q", at + "to_k", at + "to_v"}, at + "norm_q", at + "norm_k", at + "to_out.0"},
       {{at + "add_q_proj", at + "add_k_proj", at + "add_v_proj"},
        at + "norm_added_q",
        at + "norm_added_k",
        at + "to_add_out"}}};
  for (int stream = 0; const char* kind : {"img", "txt"}) {
    auto& names = spec.streams[stream++];
    const std::string own = at + kind + "_attn_";
    if (is_joy) names = {{own + "qkv"}, own + "q_norm", own + "k_norm", own + "proj"};
    names.up = block_name(index) + kind + "_mlp.net.0.proj";
    names.down = block_name(index) + kind + "_mlp.net.2";
  }
  return spec;
}

std::vector<float> Shape::frequencies() const {
  const int pairs = head_size / 2;
  std::vector<float> table(ops::kRopeAxes * pairs);
  for (int axis = 0, pair = 0; axis < ops::kRopeAxes; ++axis) {
    for (int i = 0; i < axis_widths[axis]; i += 2) {
      table[axis * pairs + pair++] =
          1 / std::pow(static_cast<float>(theta),
                       static_cast<float>(i) / static_cast<float>(axis_widths[axis]));
    }
  }
  return table;
}

// Qwen-Image counts from a picture's middle. Text goes on from the farthest patch.
std::vector<std::int32_t> Shape::places(std::span<const Size> grids, int text_rows) const {
  std::vector<std::int32_t> all;
  int next = is_joy ? static_cast<int>(grids.size()) : 0;
  for (int frame = 0; const auto [width, height] : grids) {
    const Size origin = is_joy ? Size{} : Size{width - width / 2, height - height / 2};
    for (int i = 0; i < width * height; ++i)
      all.insert(all.end(), {frame, i / width - origin.height, i % width - origin.width});
    next = std::max({next, width - origin.width, height - origin.height});
    ++frame;
  }
  for (int row = 0; row < text_rows; ++row)
    all.insert(all.end(), ops::kRopeAxes, turns_text ? next + row : 0);
  return all;
}

}  // namespace keel::models::qwen_image
