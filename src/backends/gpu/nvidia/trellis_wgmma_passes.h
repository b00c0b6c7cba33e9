#pragma once

#include "backends/gpu/trellis_passes.h"

// The passes around Hopper's multiply of EXL3 experts, whose inputs and sums are in sorted order.
namespace keel::gpu::nvidia {

// Leaves the inputs in the served type, and their columns in the order that the multiply takes.
void place_inputs(Gpu& gpu, const TrellisSlab& slab, const SortedPicks& lists);
// An output that is added to takes at most kMostAddedChoices for a row.
inline constexpr int kMostAddedChoices = 32;
void rotate_placed_sums(Gpu& gpu, const TrellisSlab& slab, const SortedPicks& lists);

}  // namespace keel::gpu::nvidia
