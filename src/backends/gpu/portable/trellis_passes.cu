#include "backends/gpu/trellis_passes.h"

#include <algorithm>

#include "base/units.h"

namespace keel::gpu {
namespace {

using ops::Trellis;

__global__ void __launch_bounds__(kRotationThreads)
    rotate_input_rows(const __grid_constant__ TrellisSlabs slabs) {
  rotate_own_inputs(slabs, [](const TrellisSlab& slab, int pick, int column, const Quad& values) {
    store_quad(slab.inputs, pick, column, slab.inputs.columns, values);
  });
}

// The grid is rows of the output by runs of its columns.
__global__ void __launch_bounds__(kRotationThreads)
    rotate_output_rows(const __grid_constant__ TrellisSlab slab) {
  begin_kernel();
  const int each = slab.spec.picks_in_output();
  const int column = blockIdx.y * kRotationColumns + 4 * thread_index();
  for (int i = 0; i < each; ++i) {
    const int pick = blockIdx.x * each + i;
    const int index = slab.weight_of(pick);
    if (index < 0) continue;
    slab.finish(pick, index, column, load_quad(slab.sums, pick, column, slab.sums.columns));
  }
}

// An expert's tiles are decoded again for each slab, so that takes all but the longest steps whole.
int slab_rows(const Trellis::Spec& spec) {
  if (spec.experts == 0) return Trellis::rows_at_once(spec);
  const std::size_t row_bytes =
      sizeof(float) * spec.choices * (spec.weight.rows + spec.weight.columns);
  return static_cast<int>(std::clamp<std::size_t>(384 * kMiB / row_bytes, 1, 4096));
}

}  // namespace

SortedPicks list_picks(Gpu& gpu, const TrellisSlab& slab, int most, void* scratch) {
  const Trellis::Spec& spec = slab.spec;
  if (spec.experts == 0) return {ceil_div(slab.picks, most)};
  return sort_picks(gpu,
                    {slab.args.choices + slab.first_pick, slab.picks / spec.choices, spec.choices,
                     spec.first_expert, spec.experts, most},
                    scratch);
}

Grid input_pass_grid(const Gpu& gpu, const TrellisSlabs& slabs) {
  const TrellisSlab& slab = slabs.at[0];
  // Each run repeats the norm, which pays only while the card has room.
  const int runs = std::clamp(4 * gpu.features().multiprocessors / (slab.picks * slabs.count), 1,
                              ceil_div(slab.inputs.columns, 2 * kRotationColumns));
  return {.x = slab.picks, .y = runs, .z = slabs.count, .threads = kRotationThreads};
}

void rotate_inputs(Gpu& gpu, const TrellisSlabs& slabs) {
  launch(gpu, rotate_input_rows, input_pass_grid(gpu, slabs), slabs);
}

void rotate_outputs(Gpu& gpu, const TrellisSlab& slab) {
  launch(gpu, rotate_output_rows,
         {.x = slab.picks / slab.spec.picks_in_output(),
          .y = ceil_div(slab.sums.columns, kRotationColumns),
          .threads = kRotationThreads},
         slab);
}

void for_slabs(const Trellis::Spec& spec, const Trellis::Args& args, void* scratch,
               FunctionRef<void(const TrellisSlab&)> body) {
  const TrellisShape& shape = spec.weight;
  const int all = args.output.rows * spec.picks_in_output();
  const int room = std::min(all, slab_rows(spec) * spec.choices);
  const Matrix sums{static_cast<std::byte*>(scratch) + sorted_picks_bytes(room), DType::f32, room,
                    shape.rows, shape.rows};
  TrellisSlab slab{
      spec, args, 0, 0, {sums.row<float>(room), DType::f32, room, shape.columns, shape.columns},
      sums};
  for (; slab.first_pick < all; slab.first_pick += room) {
    slab.picks = std::min(room, all - slab.first_pick);
    body(slab);
  }
}

std::size_t trellis_scratch_bytes(const Trellis::Spec& spec, int max_rows) {
  const int room = std::min(max_rows, slab_rows(spec)) * spec.choices;
  return sorted_picks_bytes(room) + sizeof(float) * room * (spec.weight.columns + spec.weight.rows);
}

}  // namespace keel::gpu
