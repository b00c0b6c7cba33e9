#pragma once

#include "backends/gpu/pick_sort.h"
#include "backends/gpu/tile/epilogue.h"
#include "base/function_ref.h"
#include "ops/experts.h"

// What the Experts kernels share. Both projections keep their rows in the sorted order of the
// picks, and the results are then added to the output in the order of the choices. A pick's place
// in its tile cannot change a bit.
namespace keel::gpu {

// One of the two projections, over all tiles.
struct ExpertProjection {
  ops::Experts::Spec spec;
  const ops::Choice* choices;
  const ExpertTile* tiles;  // null if each pick is a tile of its own, in its own place
  const int* picks;         // by place
  int tile_count;
  bool is_up;
  PackedWeight first_weight;
  Matrix input;  // if `up` reorders it, a row for each pick
  LinearOutput output;

  // Volatile, as the down projection calls this before it awaits its inputs.
  __device__ ExpertTile tile(int index) const {
    if (tiles != nullptr) {
      const volatile ExpertTile& found = tiles[index];
      return {found.expert, found.first, found.picks};
    }
    const int expert = static_cast<const volatile ops::Choice*>(choices)[index].expert;
    return {expert - spec.first_expert, index, spec.holds(expert) ? 1 : 0};
  }

  // The tiles are complete once the up projection has its inputs, so the down projection may
  // start no sooner, and then needs to await only the rows that it multiplies.
  __device__ void await_tiles() const {
    if (is_up) await_inputs();
    let_next_kernel_start();
  }

  __device__ PackedWeight weight(const ExpertTile& tile) const {
    return {first_weight.block(tile.expert * first_weight.blocks_down(), 0), first_weight.shape,
            first_weight.block_stride};
  }

  __device__ int input_row(int place) const {
    if (!is_up) return place;
    return (tiles != nullptr ? picks[place] : place) / (spec.reorders ? 1 : spec.choices);
  }

  __device__ LinearOutput output_of(const ExpertTile& tile) const {
    LinearOutput own = output;
    own.matrix.rows = tile.first + tile.picks;
    return own;
  }
};

// Calls `project` for up and then down, with tiles of at most `tile_picks`.
void run_experts(Gpu& gpu, const ops::Experts::Spec& spec, const ops::Experts::Args& args,
                 void* scratch, int tile_picks, FunctionRef<void(const ExpertProjection&)> project);

// A multiple of 256.
std::size_t experts_scratch_bytes(const ops::Experts::Spec& spec, int max_rows);
// With room after that for either projection's input in another form, of bytes(rows, columns).
std::size_t experts_scratch_with(const ops::Experts::Spec& spec, int max_rows,
                                 std::size_t (*bytes)(int, int));

inline ops::Linear::Spec as_linear(const ops::Experts::Spec& spec, const ops::WeightShape& weight) {
  return {.weight = weight, .served = spec.served, .eight_bit_prompts = spec.eight_bit_prompts};
}

// The first that objection(linear) has to either projection.
template <class Objection>
std::string_view objection_to_either(const ops::Experts::Spec& spec, const Objection& objection) {
  const std::string_view up = objection(as_linear(spec, spec.up()));
  return up.empty() ? objection(as_linear(spec, spec.down())) : up;
}

}  // namespace keel::gpu
