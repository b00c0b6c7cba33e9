// Grouped multiplies on the tensor cores. A thread block takes 128 rows of one expert and one tile
// of its picks. One warp streams the weights and gathers the picks' rows into a ring of stages.
//
// Every sum goes left to right, so this serves both lanes, and the tile shapes cannot change a bit.

#include "backends/gpu/expert_groups.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/stage.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Experts;

// Experts are small, so a thread block is short, and three on a multiprocessor hide its start.
constexpr int kRingBytes = 72 * 1024;

// Few picks make few thread blocks, which then want many warps.
template <WeightFormat kFormat, int kTokens>
using Shape =
    WarpStage<kFormat, kTokens, depth_for(kFormat, kTokens, 64), kTokens == kTileTokens ? 1 : 2>;

template <class S>
constexpr int kStages = S::count_in(kRingBytes);

template <class S>
__device__ void feed(const ExpertProjection& call, const ExpertTile& tile, Ring<S::kBytes> ring) {
  constexpr int kRingBlocks = kStages<S> * S::kDepth;
  const std::byte* blocks = call.weight(tile).block(blockIdx.y, 0);
  const int count = call.first_weight.blocks_across();
  const int lane = threadIdx.x % 32;
  const auto fetch_weights = [&](const Ring<S::kBytes>& at, int first) {
    copy_run(at.stage() + S::kInputBytes, blocks + first * S::kBlockBytes,
             min(count - first, S::kDepth) * S::kBlockBytes, at.filled(),
             S::kTiles == 1 ? Reuse::never : Reuse::soon);
  };
  Ring<S::kBytes> ahead = ring;
  for (int i = 0; i < min(count, kRingBlocks); i += S::kDepth, ahead.advance()) {
    fetch_weights(ahead, i);
  }
  // So few thread blocks cannot keep the memory busy with their rings alone.
  for (int i = kRingBlocks + lane; i < count && call.tiles == nullptr; i += 32) {
    prefetch(blocks + i * S::kBlockBytes, S::kBlockBytes);
  }
  await_inputs();

  // Eight lanes copy one token's share of a block.
  const F16* rows[S::kTokens / 4];
  KEEL_UNROLL
  for (int pass = 0; pass < S::kTokens / 4; ++pass) {
    const int token = pass * 4 + lane / 8;
    rows[pass] = token < tile.picks
                     ? call.input.row<F16>(call.input_row(tile.first + token)) + lane % 8 * 8
                     : nullptr;
  }
  for (int first = 0; first < count; first += S::kDepth, ring.advance()) {
    if (first >= kRingBlocks) {
      ring.await_drained();
      __syncwarp();  // a lane that fell a whole turn behind would wait for the wrong phase
      fetch_weights(ring, first);
    }
    KEEL_UNROLL
    for (int i = 0; i < S::kDepth * S::kTokens / 4; ++i) {
      const int block = first + i / (S::kTokens / 4);
      const F16* row = rows[i % (S::kTokens / 4)];
      if (row == nullptr || block >= count) continue;
      copy_async(ring.stage() + swizzled(i * 4 + lane / 8, lane % 8), row + block * kBlockColumns);
    }
    ring.filled().arrive_after_copies();
  }
  commit_copies();
  await_copies<0>();
}

// The grid is tiles, by blocks down an expert's weight.
template <class S, class T>
__global__ void __launch_bounds__(S::kThreads, 3)
    experts_mma(const __grid_constant__ ExpertProjection call) {
  Ring<S::kBytes> ring(swizzled_memory(), kStages<S>, kRunArrivals + 32, 32 * S::kWarps);
  call.await_tiles();
  const ExpertTile tile = call.tile(blockIdx.x);
  if (tile.picks == 0) return blockIdx.x == 0 ? await_inputs() : void();
  if (threadIdx.x / 32 == S::kWarps) return feed<S>(call, tile, ring);

  await_inputs();
  typename S::Sums sums = {};
  for (int left = call.first_weight.blocks_across(); left > 0; left -= S::kDepth, ring.advance()) {
    ring.await_filled();
    S::template multiply<T>(ring, left, sums, {ring.stage(), S::kTokens});
  }
  S::template write<T>(call.output_of(tile), sums, blockIdx.y, tile.first);
}

ops::Linear::Spec as_linear(const Experts::Spec& spec, const ops::WeightShape& weight) {
  return {.weight = weight, .served = spec.served};
}

template <WeightFormat kFormat, class T, int kTiles>
void launch_tiles(Gpu& gpu, const ExpertProjection& call) {
  using S = Shape<kFormat, kTiles * kTileTokens>;
  launch(gpu, experts_mma<S, T>,
         {.x = call.tile_count,
          .y = call.first_weight.blocks_down(),
          .threads = S::kThreads,
          .shared_bytes = kStages<S> * S::kBytes + kSwizzleBytes},
         call);
}

// The narrowest tile that most experts' picks fit in.
int tiles_for(const Experts::Spec& spec, int rows) {
  const int usual = rows * std::min(spec.choices, spec.experts) / spec.experts;
  const bool has_four =
      has_every_tile(spec.up_format, spec.served) && has_every_tile(spec.down_format, spec.served);
  return usual <= 6 ? 1 : usual <= 26 && has_four ? 4 : 8;
}

void run(Gpu& gpu, const Experts::Spec& spec, const Experts::Args& args, void* scratch) {
  const int tiles = tiles_for(spec, args.input.rows);
  run_experts(gpu, spec, args, scratch, tiles * kTileTokens, [&](const ExpertProjection& call) {
    visit_operand_types(
        as_linear(spec, call.first_weight.shape),
        [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
          if constexpr (kHasEveryTile<T, kFormat>) {
            if (tiles == 4) return launch_tiles<kFormat, T, 4>(gpu, call);
          }
          (tiles == 1 ? launch_tiles<kFormat, T, 1> : launch_tiles<kFormat, T, 8>)(gpu, call);
        });
  });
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
