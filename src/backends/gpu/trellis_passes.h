#pragma once

#include "backends/gpu/tile/simt.h"
#include "base/function_ref.h"
#include "ops/trellis.h"

// What the Trellis kernels share: a pass that rotates the picks' inputs before their multiply, and
// one that rotates its sums back into the output.
namespace keel::gpu {

// Some of a call's picks, numbered from the first.
struct TrellisSlab {
  ops::Trellis::Spec spec;
  ops::Trellis::Args args;
  int first_pick;
  int picks;
  Matrix inputs;  // these two have a row for each
  Matrix sums;

  KEEL_HOST_DEVICE int weight_of(int pick) const {
    return ops::Trellis::weight_of(spec, args, first_pick + pick);
  }

  // With fewer picks, few share an expert, and each goes alone.
  KEEL_HOST_DEVICE bool is_by_expert() const { return spec.experts > 0 && picks > spec.experts; }
  int usual_picks() const { return spec.experts == 0 ? picks : ceil_div(picks, spec.experts); }

  // For a multiply that takes so many picks at a time.
  Grid grid(int most, int threads) const {
    const int lists = spec.experts == 0 ? ceil_div(picks, most)
                      : is_by_expert()  ? spec.experts
                                        : picks;
    return {.x = spec.weight.rows / kTrellisPanelRows, .y = lists, .threads = threads};
  }
};

// The picks of one thread block of such a grid, which share a weight. Their order changes no bit.
struct PickList {
  const std::uint32_t* panel;
  int count;
  int picks[ops::Trellis::kMostRowsAtOnce];

  // The whole block calls this, on a list in shared memory.
  __device__ void fill(const TrellisSlab& slab, int most) {
    const int list = blockIdx.y;
    const int weight = slab.is_by_expert() ? list : slab.weight_of(list);
    if (thread_index() == 0) {
      const TrellisShape& shape = slab.spec.weight;
      panel = slab.args.words + max(weight, 0) * shape.words() + blockIdx.x * shape.panel_words();
      count = slab.spec.experts == 0              ? min(slab.picks - list * most, most)
              : slab.is_by_expert() || weight < 0 ? 0
                                                  : 1;
    }
    if (slab.is_by_expert()) {
      __syncthreads();
      for (int pick = thread_index(); pick < slab.picks; pick += block_threads()) {
        if (slab.weight_of(pick) == weight) picks[atomicAdd(&count, 1)] = pick;
      }
    } else if (thread_index() < most) {
      picks[thread_index()] = slab.spec.experts == 0 ? list * most + thread_index() : list;
    }
    __syncthreads();
  }
};

// Calls `multiply` for each slab, with its inputs in `input_type`.
void run_trellis(Gpu& gpu, const ops::Trellis::Spec& spec, const ops::Trellis::Args& args,
                 void* scratch, DType input_type, FunctionRef<void(const TrellisSlab&)> multiply);

std::size_t trellis_scratch_bytes(const ops::Trellis::Spec& spec, int max_rows);

}  // namespace keel::gpu
