#include "backends/gpu/nvidia/trellis_wgmma_passes.h"

#include "backends/gpu/tile/mma.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kWarps = 4;
constexpr int kAtOnce = 4;

// A warp takes one block of columns for a run of places, however they fall among the experts.
// Neighbours mostly have the same scales, and find them in the first-level cache.
struct ListPass {
  TrellisSlab slab;
  SortedPicks lists;
  // Longer runs pay once there are enough to fill the card.
  int run_picks = slab.picks >= 8192 ? 4 * kAtOnce : kAtOnce;

  __device__ static int column() { return 4 * (blockIdx.y * 32 * kWarps + thread_index()); }

  // Calls use(place, row, load(place, row, weight)) for this warp's picks, where row =
  // row_of(pick).
  template <class RowOf, class Load, class Use>
  __device__ __forceinline__ void for_picks(RowOf row_of, Load load, Use use) const {
    const bool is_sorted = lists.picks != nullptr;
    const int run = blockIdx.x * run_picks;
    const int last = min(run + run_picks, is_sorted ? *lists.placed : slab.picks) - 1;
    if (last < run) return;
    const int own_place = min(run + thread_index() % 32, last);
    const int own_pick = is_sorted ? lists.picks[own_place] : own_place;
    const int own_row = row_of(own_pick);
    // An unsorted pick that the stack lacks is loaded as the first weight's, and then left out.
    const int own_weight = slab.weight_of(own_pick);
    const unsigned held = __ballot_sync(~0U, own_weight >= 0 && run + thread_index() % 32 <= last);
    KEEL_NO_UNROLL
    for (int first = 0; first <= last - run; first += kAtOnce) {
      int rows[kAtOnce];
      decltype(load(0, 0, 0)) loaded[kAtOnce];
      KEEL_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        rows[i] = __shfl_sync(~0U, own_row, first + i);
        loaded[i] = load(min(run + first + i, last), rows[i],
                         __shfl_sync(~0U, max(own_weight, 0), first + i));
      }
      KEEL_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if ((held >> (first + i) & 1) != 0) use(run + first + i, rows[i], loaded[i]);
      }
    }
  }

  Grid grid(int columns) const {
    return {.x = ceil_div(slab.picks, run_picks),
            .y = ceil_div(columns, kWarps * kTrellisBlock),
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
  if (column >= slab.inputs.columns) return;
  const int lane = thread_index() % 32;
  const int pair = column / 64 * 32 + lane % 2 * 16 + lane / 2 % 2 * 4 + lane / 4 % 4;
  pass.for_picks(
      [&](int pick) { return slab.spec.input_row(slab.first_pick + pick); },
      [&](int, int row, int weight) -> Run<Quad, 2> {
        return {{load_quad(slab.args.input, row, column, slab.spec.inputs),
                 load_run<4>(slab.args.input_scales + weight * slab.inputs.columns + column)}};
      },
      [&](int place, int, const Run<Quad, 2>& loaded) {
        const Quad values = rotate_scaled(loaded.at[0], 1, {{1, 1, 1, 1}}, loaded.at[1]);
        auto* pairs = reinterpret_cast<std::uint32_t*>(slab.inputs.row<T>(place)) + pair;
        pairs[0] = round_pair<T>(values.at[0], values.at[1]);
        pairs[8] = round_pair<T>(values.at[2], values.at[3]);
      });
}

// For outputs that have a row for each pick.
__global__ void __launch_bounds__(32 * kWarps)
    rotate_listed_sums(const __grid_constant__ ListPass pass) {
  struct Loaded {
    Quad sums;
    Quad scales;
    Quad before;
  };
  begin_kernel();
  const TrellisSlab& slab = pass.slab;
  const int column = ListPass::column();
  if (column >= slab.sums.columns) return;
  OutputTerms terms = slab.load_terms(0, 0, column, false);
  pass.for_picks([&](int pick) { return slab.first_pick + pick; },
                 [&](int place, int row, int weight) -> Loaded {
                   return {
                       load_run<4>(slab.sums.row<float>(place) + column),
                       load_run<4>(slab.args.output_scales + weight * slab.sums.columns + column),
                       slab.load_before(row, column)};
                 },
                 [&](int, int row, const Loaded& loaded) {
                   terms.scales = loaded.scales;
                   terms.before = loaded.before;
                   slab.store(row, column, slab.outputs_of(rotate_block(loaded.sums), terms));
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
  launch(gpu, add_listed_sums, grid, pass);
}

}  // namespace keel::gpu::nvidia
