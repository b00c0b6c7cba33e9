// A linear for many rows on Hopper. One resident thread block per multiprocessor walks tiles of
// 128 weight rows by up to 256 tokens. One thread feeds a ring of stages through the copy engine,
// and two warpgroups multiply, with the weights expanded in registers.
//
// Every sum goes left to right, so the tile's width cannot change a bit.

#include <algorithm>

#include "backends/gpu/nvidia/group_stage.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/tile_writer.h"
#include "backends/gpu/portable/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

constexpr int kMultiplyThreads = 2 * kGroupThreads;
constexpr int kThreads = kMultiplyThreads + kGroupThreads;
constexpr int kRingBytes = 192 * 1024;

struct WgmmaCall {
  TokenRows input;
  PackedWeight weight;
  LinearOutput output;
  TileWriter writer;
};

// A narrow tile takes several blocks at a time, or a warpgroup would end before the other is ready.
template <WeightFormat kFormat, int kTokens>
using Shape = GroupStage<kFormat, kTokens,
                         std::max(depth_for(kFormat, kTokens, 320), kTokens <= 128 ? 2 : 1)>;

template <class S>
constexpr int kStages = S::count_in(kRingBytes);

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// The whole weight passes over this many groups of tokens at a time, which stay in the L2 cache.
constexpr int kSpanGroups = 8;

// Calls body(down, first_token) for this thread block's tiles. Neighbours share their weights.
template <class S, class Body>
__device__ __forceinline__ void for_tiles(const WgmmaCall& call, Body body) {
  const int groups = ceil_div(call.output.matrix.rows, S::kTokens);
  const int span_tiles = kSpanGroups * call.weight.blocks_down();
  for (int tile = blockIdx.x; tile < groups * call.weight.blocks_down(); tile += gridDim.x) {
    const int first = tile / span_tiles * kSpanGroups;
    const int width = min(groups - first, kSpanGroups);
    body(tile % span_tiles / width, (first + tile % span_tiles % width) * S::kTokens);
  }
}

template <class S>
__device__ void feed(const WgmmaCall& call, Ring<S::kBytes> ring) {
  const int blocks = call.weight.blocks_across();
  for_tiles<S>(call, [&](int down, int first_token) {
    const std::byte* band = call.weight.block(down, 0);
    for (int across = 0; across < blocks; across += S::kDepth, ring.advance()) {
      ring.await_drained();
      copy_run(ring.stage() + S::kInputBytes, band + across * S::kBlockBytes,
               min(blocks - across, S::kDepth) * S::kBlockBytes, ring.filled(), Reuse::soon);
      call.input.copy<S::kTokens, S::kDepth>(ring.stage(), first_token, across, ring.filled());
    }
  });
}

template <class S, class T>
__device__ __forceinline__ void multiply(const WgmmaCall& call, Ring<S::kBytes> ring) {
  unsigned chunks = 0;
  for_tiles<S>(call, [&](int down, int first_token) {
    typename S::Sums sums = {};
    for (int left = call.weight.blocks_across(); left > 0; left -= S::kDepth, ring.advance()) {
      ring.await_filled();
      S::template multiply<T>(ring, left, sums, {ring.stage(), S::kTokens});
    }
    if (!call.writer.is_usable()) return S::template write<T>(call.output, sums, down, first_token);
    S::template restore_scale<T>(sums);
    call.writer.write<T>(call.output, sums[0], down, first_token,
                         swizzled_memory() + kStages<S> * S::kBytes, chunks);
  });
  TileWriter::finish();
}

#endif

template <class S, class T>
__global__ void __launch_bounds__(kThreads, 1)
    linear_wgmma([[maybe_unused]] const __grid_constant__ WgmmaCall call) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  const Ring<S::kBytes> ring(swizzled_memory(), kStages<S>, kRunArrivals + TokenRows::kArrivals,
                             kMultiplyThreads);
  call.input.map().warm_up();
  begin_kernel();
  if (group_index() == 2) {
    keep_registers<40>();
    if (threadIdx.x == kMultiplyThreads) feed<S>(call, ring);
  } else {
    claim_registers<232>();
    multiply<S, T>(call, ring);
  }
#endif
}

// Rounds of tiles, times a tile's cost: its width, and some tokens' worth of overhead.
int cost_of(const Gpu& gpu, const PackedWeight& weight, int rows, int tokens) {
  const int tiles = ceil_div(rows, tokens) * weight.blocks_down();
  return ceil_div(tiles, gpu.features().multiprocessors) *
         (tokens + (is_quantized(weight.shape.format) ? 48 : 128));
}

template <WeightFormat kFormat, class T, int kTokens, int... kNarrower>
void launch_tiles(Gpu& gpu, const PackedWeight& weight, const Matrix& input,
                  const LinearOutput& output) {
  using S = Shape<kFormat, kTokens>;
  if constexpr (sizeof...(kNarrower) > 0) {
    const auto cost = [&](int tokens) { return cost_of(gpu, weight, input.rows, tokens); };
    if (std::min({cost(kNarrower)...}) < cost(kTokens)) {
      return launch_tiles<kFormat, T, kNarrower...>(gpu, weight, input, output);
    }
  }
  const int tiles = ceil_div(input.rows, kTokens) * weight.blocks_down();
  launch(gpu, linear_wgmma<S, T>,
         {.x = std::min(tiles, gpu.features().multiprocessors),
          .threads = kThreads,
          .shared_bytes = kStages<S> * S::kBytes + TileWriter::kSharedBytes + kSwizzleBytes},
         {{gpu, input, kTokens, S::kDepth}, weight, output, TileWriter(output)});
}

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const Matrix input = portable::prepare_input(gpu, spec, args, scratch);
  const PackedWeight weight{static_cast<const std::byte*>(args.weight), spec.weight};
  visit_operand_types(spec, [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
    if constexpr (kHasEveryTile<T, kFormat>) {
      launch_tiles<kFormat, T, 256, 192, 160, 128, 64>(gpu, weight, input, {spec, args});
    } else {
      launch_tiles<kFormat, T, 128>(gpu, weight, input, {spec, args});
    }
  });
}

}  // namespace

ops::Kernel<Linear> wgmma_linear(Gpu& gpu) {
  return {"wgmma", on(gpu, run),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::prompt ? warpgroup_objection(gpu, spec) : ops::kOtherLane;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
