#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/trellis_passes.h"

namespace keel::gpu::portable {
namespace {

using ops::Trellis;

// Teams of one thread for each stream take turns along a panel.
constexpr int kTeams = 8;
constexpr int kTeamsThreads = kTeams * kTrellisStreams;

template <int kPicks>
__device__ void multiply_picks(const TrellisSlab& slab, const std::uint32_t* panel,
                               const int* picks, int count) {
  __shared__ float parts[kTeams][kPicks][kTrellisPanelRows];
  const TrellisShape& shape = slab.spec.weight;
  const int team = thread_index() / kTrellisStreams;
  const int stream = thread_index() % kTrellisStreams;
  float sums[kPicks][2] = {};
  for (int tile = team; tile < shape.tiles_across(); tile += kTeams) {
    const std::uint32_t* words = panel + tile * shape.tile_words();
    KEEL_UNROLL_8
    for (int value = 0; value < kStreamValues; ++value) {
      const std::uint32_t state = trellis_state(words, shape.bits, stream, value);
      const float weight = widen(round_to<F16>(unrounded_value(shape.codebook, state)));
      const int column = tile * kTrellisTileColumns + trellis_column(value);
      KEEL_UNROLL
      for (int i = 0; i < kPicks; ++i) {
        float& sum = sums[i][value / 4 % 2];
        if (i < count) sum = fmaf(weight, slab.inputs.row<float>(picks[i])[column], sum);
      }
    }
  }
  KEEL_UNROLL
  for (int i = 0; i < 2 * kPicks; ++i)
    parts[team][i / 2][trellis_row(stream, i % 2 * 4)] = sums[i / 2][i % 2];
  __syncthreads();
  for (int i = thread_index(); i < count * kTrellisPanelRows; i += kTeamsThreads) {
    const int pick = i / kTrellisPanelRows;
    const int row = i % kTrellisPanelRows;
    float sum = 0;
    for (const auto& part : parts) sum += part[pick][row];
    slab.sums.row<float>(picks[pick])[blockIdx.x * kTrellisPanelRows + row] = sum;
  }
}

struct PanelCall {
  TrellisSlab slab;
  SortedPicks lists;
};

// The grid is panels by lists of picks.
template <int kPicks>
__global__ void __launch_bounds__(kTeamsThreads) multiply_panel(const PanelCall call) {
  __shared__ PickList<kPicks> list;
  begin_kernel();
  const TrellisSlab& slab = call.slab;
  list.fill(slab, call.lists, blockIdx.y);
  if (list.count == 0) return;
  const std::uint32_t* panel = list.words(slab) + blockIdx.x * slab.spec.weight.panel_words();
  multiply_picks<kPicks>(slab, panel, list.picks, list.count);
}

void run(Gpu& gpu, const Trellis::Spec& spec, const Trellis::Args& args, void* scratch) {
  for_slabs(spec, args, scratch, [&](const TrellisSlab& slab) {
    const bool are_alone = slab.usual_picks() == 1;
    const SortedPicks lists = list_picks(gpu, slab, are_alone ? 1 : 16, scratch);
    rotate_inputs(gpu, {{slab}, 1});
    launch(gpu, are_alone ? multiply_panel<1> : multiply_panel<16>,
           {.x = spec.weight.rows / kTrellisPanelRows,
            .y = lists.tile_count,
            .threads = kTeamsThreads},
           {slab, lists});
    rotate_outputs(gpu, slab);
  });
}

}  // namespace

ops::Kernel<ops::TrellisSet> trellis(Gpu& gpu) {
  return ops::TrellisSet::in_turn(
      {.name = "portable", .run = on(gpu, run), .scratch_bytes = trellis_scratch_bytes});
}

}  // namespace keel::gpu::portable
