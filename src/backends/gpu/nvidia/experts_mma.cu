// Grouped multiplies on the tensor cores. A thread block takes 128 rows of one expert and one tile
// of its picks. One warp streams the weights and gathers the picks' rows into a ring of stages.
//
// Every sum goes left to right, so this serves both lanes, and the tile shapes cannot change a bit.

#include "backends/gpu/expert_groups.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/stage.h"
#include "backends/gpu/tile/ring.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Experts;

// Experts are small, so a thread block is short, and three on a multiprocessor hide its start.
constexpr int kRingBytes = 72 * 1024;

// Few picks make few thread blocks, which then want many warps.
template <WeightFormat kFormat, int kTiles>
using Shape = Stage<kFormat, kTiles, kRingBytes, kTiles == 1 ? 1 : 2>;

template <class S>
__device__ void feed(const ExpertProjection& call, const ExpertTile& tile, Ring<S> ring) {
  const std::byte* blocks = call.weight(tile).block(blockIdx.y, 0);
  const int count = call.first_weight.blocks_across();
  const auto fetch_weights = [&](const Ring<S>& at, int i) {
    copy_run(at.stage() + S::kInputBytes, blocks + i * S::kWeightBytes, S::kWeightBytes,
             at.filled(), S::kTokens == kTileTokens ? Reuse::never : Reuse::soon);
  };
  Ring<S> ahead = ring;
  for (int i = 0; i < min(count, S::kStages); ++i, ahead.advance()) fetch_weights(ahead, i);
  await_inputs();

  // Eight lanes copy one token's share of a stage.
  const int lane = threadIdx.x % 32;
  int rows[S::kTokens / 4];
  KEEL_UNROLL
  for (int pass = 0; pass < S::kTokens / 4; ++pass) {
    const int token = pass * 4 + lane / 8;
    rows[pass] = token < tile.picks ? call.input_row(tile.first + token) : -1;
  }
  for (int i = 0; i < count; ++i, ring.advance()) {
    if (i >= S::kStages) {
      ring.await_drained();
      __syncwarp();  // a lane that fell a whole turn behind would wait for the wrong phase
      fetch_weights(ring, i);
    }
    KEEL_UNROLL
    for (int pass = 0; pass < S::kTokens / 4; ++pass) {
      if (rows[pass] < 0) continue;
      copy_async(ring.stage() + swizzled(pass * 4 + lane / 8, lane % 8),
                 call.input.row<F16>(rows[pass]) + i * kBlockColumns + lane % 8 * 8);
    }
    ring.filled().arrive_after_copies();
  }
  commit_copies();
  await_copies<0>();
}

// The grid is tiles, by blocks down an expert's weight.
template <WeightFormat kFormat, class T, int kTiles>
__global__ void __launch_bounds__(Shape<kFormat, kTiles>::kThreads, 3)
    experts_mma(const __grid_constant__ ExpertProjection call) {
  using S = Shape<kFormat, kTiles>;
  Ring<S> ring(shared_memory_for_tokens(), 1 + 32, 32 * S::kWarps);
  call.await_tiles();
  const ExpertTile tile = call.tile(blockIdx.x);
  if (tile.picks == 0) return blockIdx.x == 0 ? await_inputs() : void();
  if (threadIdx.x / 32 == S::kWarps) return feed<S>(call, tile, ring);

  await_inputs();
  typename S::Sums sums = {};
  for (int i = 0; i < call.first_weight.blocks_across(); ++i, ring.advance()) {
    ring.await_filled();
    S::template multiply<T>(ring.stage(), sums);
    ring.drain_lane();
  }
  S::template write<T>(call.output_of(tile), sums, blockIdx.y, tile.first);
}

ops::Linear::Spec as_linear(const Experts::Spec& spec, const ops::WeightShape& weight) {
  return {.weight = weight, .served = spec.served};
}

template <int kTiles>
void run_tiles(Gpu& gpu, const Experts::Spec& spec, const Experts::Args& args, void* scratch) {
  run_experts(gpu, spec, args, scratch, kTiles * kTileTokens, [&](const ExpertProjection& call) {
    visit_operand_types(as_linear(spec, call.first_weight.shape), [&](auto format, auto served) {
      using S = Shape<decltype(format)::value, kTiles>;
      launch(gpu, experts_mma<decltype(format)::value, decltype(served), kTiles>,
             {.x = call.tile_count,
              .y = call.first_weight.blocks_down(),
              .threads = S::kThreads,
              .shared_bytes = S::kSharedBytes},
             call);
    });
  });
}

// The narrowest tile that most experts' picks fit in.
void run(Gpu& gpu, const Experts::Spec& spec, const Experts::Args& args, void* scratch) {
  const int usual = args.input.rows * std::min(spec.choices, spec.experts) / spec.experts;
  (usual <= 6 ? run_tiles<1> : usual <= 26 ? run_tiles<4> : run_tiles<8>)(gpu, spec, args, scratch);
}

}  // namespace

ops::Kernel<Experts> grouped_experts(Gpu& gpu) {
  return {"mma", on(gpu, run),
          [&gpu](const Experts::Spec& spec, ops::Lane) {
            const std::string_view up = tensor_core_objection(gpu, as_linear(spec, spec.up()));
            return up.empty() ? tensor_core_objection(gpu, as_linear(spec, spec.down())) : up;
          },
          experts_scratch_bytes};
}

}  // namespace keel::gpu::nvidia
