// A linear for many rows on Hopper. One resident thread block per multiprocessor walks tiles of
// 128 weight rows by up to 256 tokens. One thread feeds a ring of stages through the copy engine,
// and two warpgroups multiply, with the weights expanded in registers.
//
// Every sum goes left to right, so the tile's width cannot change a bit.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/operands.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/hopper.h"
#include "backends/gpu/tile/ring.h"
#include "backends/gpu/tile/token_rows.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

constexpr int kMultiplyThreads = kBlockStrips * 32;
constexpr int kThreads = kMultiplyThreads + 128;

struct WgmmaCall {
  TokenRows input;
  PackedWeight weight;
  LinearOutput output;
};

template <WeightFormat kFormat, int kTokens>
struct Shape {
  static constexpr int kInputBytes = kTokens * kTokenBytes;
  static constexpr int kWeightBytes = block_bytes(kFormat);
  static constexpr int kStageBytes = round_up(kInputBytes + kWeightBytes, kSwizzleBytes);
  static constexpr int kStages = std::min(8, 208 * 1024 / kStageBytes);
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// Calls body(down, first_token) for this thread block's tiles. Neighbours share their weights.
template <int kTokens, class Body>
__device__ __forceinline__ void for_tiles(const WgmmaCall& call, Body body) {
  const int groups = ceil_div(call.output.matrix.rows, kTokens);
  for (int tile = blockIdx.x; tile < groups * call.weight.blocks_down(); tile += gridDim.x) {
    body(tile / groups, tile % groups * kTokens);
  }
}

template <class S, int kTokens>
__device__ void feed(const WgmmaCall& call, Ring<S> ring) {
  for_tiles<kTokens>(call, [&](int down, int first_token) {
    const std::byte* block = call.weight.block(down, 0);
    for (int across = 0; across < call.weight.blocks_across(); ++across, ring.advance()) {
      ring.await_drained();
      copy_run(ring.stage() + S::kInputBytes, block + across * S::kWeightBytes, S::kWeightBytes,
               ring.filled(), Reuse::soon);
      call.input.copy<kTokens>(ring.stage(), first_token, across, ring.filled());
    }
  });
}

// While one warpgroup expands its weights, the other has the tensor cores.
template <class S, WeightFormat kFormat, class T, int kTokens>
__device__ __forceinline__ void multiply(const WgmmaCall& call, Ring<S> ring) {
  const int strip = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  for_tiles<kTokens>(call, [&](int down, int first_token) {
    float sums[kTokens / kTileTokens][4] = {};
    for (int across = 0; across < call.weight.blocks_across(); ++across, ring.advance()) {
      ring.await_filled();
      Operands weights =
          operands_of<T>(StripLane<kFormat>(ring.stage() + S::kInputBytes, strip, lane));
      const std::uint64_t tokens = describe_rows(ring.stage());
      pin(weights.steps);
      pin(sums);
      begin_wgmma();
      KEEL_UNROLL
      for (int step = 0; step < kBlockSteps; ++step) {
        KEEL_UNROLL
        for (int token = 0; token < kTokens; token += 64) {
          wgmma<T>(sums + token / kTileTokens, weights.steps[step], tokens + token * 8 + step * 2);
        }
      }
      finish_wgmma();
      pin(sums);
      ring.drain();
    }
    call.output.write<T>(sums, down * kBlockStrips + strip, first_token, lane);
  });
}

#endif

template <WeightFormat kFormat, class T, int kTokens>
__global__ void __launch_bounds__(kThreads, 1)
    linear_wgmma([[maybe_unused]] const __grid_constant__ WgmmaCall call) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  using S = Shape<kFormat, kTokens>;
  const Ring<S> ring(shared_memory_for_tokens(), 1 + TokenRows::kArrivals, kBlockStrips);
  call.input.warm_up();
  begin_kernel();
  if (threadIdx.x >= kMultiplyThreads) {
    keep_registers<40>();
    if (threadIdx.x == kMultiplyThreads) feed<S, kTokens>(call, ring);
  } else {
    claim_registers<232>();
    multiply<S, kFormat, T, kTokens>(call, ring);
  }
#endif
}

// Rounds of tiles, times a tile's cost: its width, and about 48 tokens' worth of overhead.
int cost_of(const Gpu& gpu, const PackedWeight& weight, int rows, int tokens) {
  const int tiles = ceil_div(rows, tokens) * weight.blocks_down();
  return ceil_div(tiles, gpu.features().multiprocessors) * (tokens + 48);
}

template <WeightFormat kFormat, class T, int kTokens = 256>
void launch_tiles(Gpu& gpu, const PackedWeight& weight, const Matrix& input,
                  const LinearOutput& output) {
  using S = Shape<kFormat, kTokens>;
  if constexpr (kTokens > 64) {
    if (cost_of(gpu, weight, input.rows, kTokens / 2) < cost_of(gpu, weight, input.rows, kTokens)) {
      return launch_tiles<kFormat, T, kTokens / 2>(gpu, weight, input, output);
    }
  }
  const int tiles = ceil_div(input.rows, kTokens) * weight.blocks_down();
  launch(gpu, linear_wgmma<kFormat, T, kTokens>,
         {.x = std::min(tiles, gpu.features().multiprocessors),
          .threads = kThreads,
          .shared_bytes = S::kStages * S::kStageBytes + kSwizzleBytes},
         {{gpu, input, kTokens}, weight, output});
}

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const Matrix input = portable::prepare_input(gpu, spec, args, scratch);
  visit_operand_types(spec, [&](auto format, auto served) {
    launch_tiles<decltype(format)::value, decltype(served)>(
        gpu, {static_cast<const std::byte*>(args.weight), spec.weight}, input, {spec, args});
  });
}

}  // namespace

ops::Kernel<Linear> wgmma_linear(Gpu& gpu) {
  return {"wgmma", on(gpu, run),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) -> std::string_view {
            if (lane != ops::Lane::prompt) return ops::kOtherLane;
            return gpu.features().warpgroup_mma ? tensor_core_objection(gpu, spec)
                                                : "no warpgroup multiply";
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
