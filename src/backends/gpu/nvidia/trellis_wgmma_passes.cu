#include "backends/gpu/nvidia/trellis_wgmma_passes.h"

#include <algorithm>

#include "backends/gpu/tile/mma.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kWarps = 4;
constexpr int kAtOnce = 4;

// A warp takes one block of columns for runs of a list's picks, which share their scales.
struct ListPass {
  TrellisSlab slab;
  SortedPicks lists;
  // Longer runs pay once there are enough to fill the card.
  int run_picks = slab.picks >= 8192 ? 4 * kAtOnce : kAtOnce;

  __device__ static int column() { return 4 * (blockIdx.y * 32 * kWarps + thread_index()); }

  // Calls use(place, row, load(place, row)) for this warp's picks, where row = row_of(pick).
  template <class RowOf, class Load, class Use>
  __device__ __forceinline__ void for_picks(const ExpertTile& tile, RowOf row_of, Load load,
                                            Use use) const {
    const int end = tile.first + tile.picks;
    for (int run = tile.first + blockIdx.z * run_picks; run < end; run += gridDim.z * run_picks) {
      const int last = min(run + run_picks, end) - 1;
      const int own = min(run + thread_index() % 32, last);
      const int own_row = row_of(lists.picks != nullptr ? lists.picks[own] : own);
      KEEL_NO_UNROLL
      for (int first = run; first <= last; first += kAtOnce) {
        int rows[kAtOnce];
        decltype(load(0, 0)) loaded[kAtOnce];
        KEEL_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          rows[i] = __shfl_sync(~0U, own_row, first + i - run);
          loaded[i] = load(min(first + i, last), rows[i]);
        }
        KEEL_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i <= last) use(first + i, rows[i], loaded[i]);
        }
      }
    }
  }

  Grid grid(int columns) const {
    constexpr int kMostRuns = 16;
    return {.x = lists.tile_count,
            .y = ceil_div(columns, kWarps * kTrellisBlock),
            .z = std::min(ceil_div(slab.usual_picks(), run_picks), kMostRuns),
            .threads = 32 * kWarps};
  }
};

// A lane of the multiply decodes a whole tile, and uses two of its pairs of columns in each step.
template <class T>
__global__ void __launch_bounds__(32 * kWarps)
    rotate_listed_inputs(const __grid_constant__ ListPass pass) {
  begin_kernel();
  const TrellisSlab& slab = pass.slab;
  const int column = ListPass::column();
  const ExpertTile tile = expert_list(slab, pass.lists, blockIdx.x);
  if (tile.picks == 0 || column >= slab.inputs.columns) return;
  const Quad scales = load_quad(slab.args.input_scales + tile.expert * slab.inputs.columns, column,
                                slab.spec.inputs);
  const int lane = thread_index() % 32;
  const int pair = column / 64 * 32 + lane % 2 * 16 + lane / 2 % 2 * 4 + lane / 4 % 4;
  pass.for_picks(
      tile, [&](int pick) { return slab.spec.input_row(slab.first_pick + pick); },
      [&](int, int row) { return load_quad(slab.args.input, row, column, slab.spec.inputs); },
      [&](int place, int, const Quad& inputs) {
        const Quad values = rotate_scaled(inputs, 1, {{1, 1, 1, 1}}, scales);
        auto* pairs = reinterpret_cast<std::uint32_t*>(slab.inputs.row<T>(place)) + pair;
        pairs[0] = round_pair<T>(values.at[0], values.at[1]);
        pairs[8] = round_pair<T>(values.at[2], values.at[3]);
      });
}

// For outputs that have a row for each pick.
__global__ void __launch_bounds__(32 * kWarps)
    rotate_listed_sums(const __grid_constant__ ListPass pass) {
  begin_kernel();
  const TrellisSlab& slab = pass.slab;
  const int column = ListPass::column();
  const ExpertTile tile = expert_list(slab, pass.lists, blockIdx.x);
  if (tile.picks == 0 || column >= slab.sums.columns) return;
  OutputTerms terms = slab.load_terms(0, tile.expert, column, false);
  pass.for_picks(
      tile, [&](int pick) { return slab.first_pick + pick; },
      [&](int place, int row) -> Run<Quad, 2> {
        return {{load_run<4>(slab.sums.row<float>(place) + column), slab.load_before(row, column)}};
      },
      [&](int, int row, const Run<Quad, 2>& loaded) {
        terms.before = loaded.at[1];
        slab.store(row, column, slab.outputs_of(rotate_block(loaded.at[0]), terms));
      });
}

// The grid is rows of the output by runs of its columns. Each lane looks up one of the row's picks.
__global__ void __launch_bounds__(32 * kWarps)
    add_listed_sums(const __grid_constant__ ListPass pass) {
  begin_kernel();
  const TrellisSlab& slab = pass.slab;
  const int column = ListPass::column();
  if (column >= slab.sums.columns) return;
  const int lane = thread_index() % 32;
  const int pick = blockIdx.x * slab.spec.choices + min(lane, slab.spec.choices - 1);
  const int own_index = slab.weight_of(pick);
  const int own_place = pass.lists.places != nullptr ? pass.lists.places[pick] : pick;
  OutputTerms terms = slab.load_terms(pick, 0, column);
  const float own_share = terms.share;
  unsigned left = __ballot_sync(~0U, lane < slab.spec.choices && own_index >= 0);
  while (left != 0) {
    Quad loaded[kAtOnce][2];
    unsigned ahead = left;
    KEEL_UNROLL
    for (int i = 0; i < kAtOnce && ahead != 0; ++i, ahead &= ahead - 1) {
      const int place = __shfl_sync(~0U, own_place, __ffs(static_cast<int>(ahead)) - 1);
      const int index = __shfl_sync(~0U, own_index, __ffs(static_cast<int>(ahead)) - 1);
      loaded[i][0] = load_run<4>(slab.sums.row<float>(place) + column);
      loaded[i][1] = load_run<4>(slab.args.output_scales + index * slab.sums.columns + column);
    }
    KEEL_UNROLL
    for (int i = 0; i < kAtOnce && left != 0; ++i, left &= left - 1) {
      terms.share = __shfl_sync(~0U, own_share, __ffs(static_cast<int>(left)) - 1);
      terms.scales = loaded[i][1];
      terms.before = slab.outputs_of(rotate_block(loaded[i][0]), terms);
    }
  }
  slab.store(terms.row, column, terms.before);
}

}  // namespace

void place_inputs(Gpu& gpu, const TrellisSlab& slab, const SortedPicks& lists) {
  const ListPass pass{slab, lists};
  launch(gpu,
         slab.spec.served == DType::f16 ? rotate_listed_inputs<F16> : rotate_listed_inputs<BF16>,
         pass.grid(slab.inputs.columns), pass);
}

void rotate_placed_sums(Gpu& gpu, const TrellisSlab& slab, const SortedPicks& lists) {
  const ListPass pass{slab, lists};
  Grid grid = pass.grid(slab.sums.columns);
  if (slab.spec.epilogue != ops::Epilogue::add) return launch(gpu, rotate_listed_sums, grid, pass);
  grid.x = slab.picks / slab.spec.choices;
  grid.z = 1;
  launch(gpu, add_listed_sums, grid, pass);
}

}  // namespace keel::gpu::nvidia
