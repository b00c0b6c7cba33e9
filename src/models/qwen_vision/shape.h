#pragma once

#include "base/rounding.h"
#include "checkpoint/config.h"
#include "media/picture.h"

namespace keel::models::qwen_vision {

// What vision_config says.
struct Shape {
  explicit Shape(const Config& config);

  int head_size() const { return hidden / heads; }
  int patch_values() const { return media::kChannels * frames * patch * patch; }
  int token_patches() const { return merge * merge; }

  // Zeros fill these up to widths that tensor cores take.
  int padded_head_size() const { return round_up(head_size(), 16); }
  int padded_inner() const { return round_up(inner, 64); }

  int layers, hidden, inner, heads, outputs;
  int patch;       // pixels a side
  int frames;      // in a patch; a picture is repeated to fill them
  int merge;       // a token is this many patches a side
  int table_side;  // of the square of learned positions
  double theta;
};

}  // namespace keel::models::qwen_vision
