#pragma once

#include "backends/gpu/gpu.h"
#include "backends/gpu/weight_layout.h"
#include "ops/trellis_set.h"

namespace keel::gpu::nvidia {

// Some bands of dense EXL3 weights of one codebook, and the 16-bit weight that they stand for. The
// parts' bands lie end to end, or side by side for an up projection and its gate.
struct TrellisBands {
  ops::Trellis::Spec specs[ops::TrellisSet::kMostParts];
  ops::Trellis::Args args[ops::TrellisSet::kMostParts];
  int sides;
  int first_band;
  PackedWeight layout;
  std::byte* blocks;
  float* bias;  // gets the parts' own in the weight's order, or zeros, for whole bands

  // Of 128 by 128, on one side.
  KEEL_HOST_DEVICE int squares_across() const {
    return ceil_div(layout.shape.columns, kTrellisBlock);
  }
  KEEL_HOST_DEVICE int squares() const {
    return squares_across() * ceil_div(layout.shape.rows, sides * kTrellisBlock);
  }
};

// A linear kernel may follow at once.
void unpack(Gpu& gpu, const TrellisBands& bands);

}  // namespace keel::gpu::nvidia
