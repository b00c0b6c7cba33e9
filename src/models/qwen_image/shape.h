#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/size.h"
#include "checkpoint/config.h"
#include "layers/two_stream_block.h"

namespace keel::models::qwen_image {

// What the transformer's configuration says, for Qwen-Image or for JoyImage.
struct Shape {
  static constexpr int kPatchSide = 2;
  static constexpr int kPatchLatents = kPatchSide * kPatchSide;

  explicit Shape(const Config& config);

  int hidden() const { return heads * head_size; }
  int patch_values() const { return kPatchLatents * channels; }

  std::string block_name(int index) const;
  layers::TwoStreamBlock::Spec block(int index) const;

  // For each axis, the frequency of every pair of a head, or zero where it follows another axis.
  std::vector<float> frequencies() const;
  // Along those axes: the places of each picture's patches, and then of so many tokens of text.
  std::vector<std::int32_t> places(std::span<const Size> grids, int text_rows) const;

  bool is_joy;
  int layers, heads, head_size, inner;
  int channels;  // of a latent
  int text_width;
  std::vector<int> axis_widths;
  double theta = 10'000;
  bool turns_text = true;
  bool references_are_clean = false;  // they are modulated as at time 0
};

}  // namespace keel::models::qwen_image
