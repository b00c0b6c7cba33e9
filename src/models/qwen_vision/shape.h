#pragma once

#include "base/rounding.h"
#include "checkpoint/config.h"
#include "media/picture.h"
#include "models/qwen_vision/tower.h"
#include "ops/norm.h"

namespace keel::models::qwen_vision {

// What vision_config says.
struct Shape {
  Shape(const Config& config, VisionKind kind);

  // It has RMS norms, a gated MLP, no learned positions, and most layers see only a window.
  bool is_older() const { return kind == VisionKind::qwen2_5_vl; }
  ops::NormSpec norm() const {
    return {is_older() ? ops::NormKind::rms : ops::NormKind::layer, 1e-6F};
  }

  int head_size() const { return hidden / heads; }
  int patch_values() const { return media::kChannels * frames * patch * patch; }
  int token_patches() const { return merge * merge; }

  // Zeros fill these up to widths that tensor cores take.
  int padded_head_size() const { return round_up(head_size(), 16); }
  int padded_inner() const { return round_up(inner, 64); }

  VisionKind kind;
  int layers, hidden, inner, heads, outputs;
  int patch;       // pixels a side
  int frames;      // in a patch; a picture is repeated to fill them
  int merge;       // a token is this many patches a side
  int table_side;  // of the square of learned positions
  double theta;
  int window = 0;                 // in tokens a side, if there is one
  std::vector<int> whole_layers;  // that see all the picture even then
};

}  // namespace keel::models::qwen_vision
