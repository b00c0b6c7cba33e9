#pragma once

#include <algorithm>

#include "backends/gpu/nvidia/stage.h"
#include "backends/gpu/nvidia/tile_writer.h"

// A linear for many rows on Hopper. One resident thread block per multiprocessor walks tiles of
// 128 weight rows by up to 256 tokens. One thread feeds a ring of stages through the copy engine,
// and two warpgroups multiply, with the weights expanded in registers.
//
// Every sum goes left to right, so the tile's width cannot change a bit.
namespace keel::gpu::nvidia {

template <class S>
struct ResidentLinear {
  static constexpr int kMultiplyThreads = 2 * kGroupThreads;
  static constexpr int kThreads = kMultiplyThreads + kGroupThreads;
  static constexpr int kStages = S::count_in(192 * 1024);
  // The whole weight passes over this many boxes of tokens at a time, which stay in the L2 cache.
  static constexpr int kHeldBoxes = 8;

  typename S::Input input;
  PackedWeight weight;
  LinearOutput output;
  TileWriter writer;

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  // Calls body(down, first_token) for this thread block's tiles. Neighbours share their weights.
  template <class Body>
  __device__ __forceinline__ void for_tiles(Body body) const {
    const int boxes = ceil_div(output.matrix.rows, S::kTokens);
    const int pass_tiles = kHeldBoxes * weight.blocks_down();
    for (int tile = blockIdx.x; tile < boxes * weight.blocks_down(); tile += gridDim.x) {
      const int first = tile / pass_tiles * kHeldBoxes;
      const int width = min(boxes - first, kHeldBoxes);
      body(tile % pass_tiles / width, (first + tile % pass_tiles % width) * S::kTokens);
    }
  }

  __device__ void feed(Ring<S::kBytes> ring) const {
    for_tiles([&](int down, int first_token) {
      for (int across = 0; across < weight.blocks_across(); across += S::kDepth, ring.advance()) {
        ring.await_drained();
        S::fill(ring, weight, input, down, across, first_token);
      }
    });
  }

  template <class T>
  __device__ __forceinline__ void multiply(Ring<S::kBytes> ring) const {
    unsigned chunks = 0;
    for_tiles([&](int down, int first_token) {
      typename S::Sums sums = {};
      for (int left = weight.blocks_across(); left > 0; left -= S::kDepth, ring.advance()) {
        ring.await_filled();
        S::template multiply<T>(ring, left, sums, {ring.stage(), S::kTokens});
      }
      S::template finish<T>(input, first_token, sums);
      if (writer.is_usable()) {
        writer.write<T>(output, sums[0], down, first_token, swizzled_memory() + kStages * S::kBytes,
                        chunks);
      } else {
        output.write<T>(sums[0], down * kBlockStrips + threadIdx.x / 32, first_token,
                        threadIdx.x % 32);
      }
    });
    TileWriter::finish();
  }
#endif
};

template <class S, class T>
__global__ void __launch_bounds__(ResidentLinear<S>::kThreads, 1)
    linear_wgmma([[maybe_unused]] const __grid_constant__ ResidentLinear<S> call) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  using Call = ResidentLinear<S>;
  const Ring<S::kBytes> ring(swizzled_memory(), Call::kStages, kRunArrivals + S::Input::kArrivals,
                             Call::kMultiplyThreads);
  call.input.warm_up();
  begin_kernel();
  if (group_index() == 2) {
    keep_registers<40>();
    if (threadIdx.x == Call::kMultiplyThreads) call.feed(ring);
  } else {
    claim_registers<232>();
    call.template multiply<T>(ring);
  }
#endif
}

// Takes the cheapest of the stages, which are listed from the widest. A tile costs its width and
// `overhead_tokens`. boxes(tokens, blocks) gives a stage its input.
template <class T, class S, class... Narrower, class Boxes>
void launch_resident(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                     int overhead_tokens, const Boxes& boxes) {
  const PackedWeight weight{static_cast<const std::byte*>(args.weight), spec.weight};
  const int multiprocessors = gpu.features().multiprocessors;
  const auto tiles = [&](int tokens) {
    return ceil_div(args.output.rows, tokens) * weight.blocks_down();
  };
  if constexpr (sizeof...(Narrower) > 0) {
    const auto cost = [&](int tokens) {
      return ceil_div(tiles(tokens), multiprocessors) * (tokens + overhead_tokens);
    };
    if (std::min({cost(Narrower::kTokens)...}) < cost(S::kTokens)) {
      return launch_resident<T, Narrower...>(gpu, spec, args, overhead_tokens, boxes);
    }
  }
  using Call = ResidentLinear<S>;
  const LinearOutput output(spec, args);
  launch(gpu, linear_wgmma<S, T>,
         {.x = std::min(tiles(S::kTokens), multiprocessors),
          .threads = Call::kThreads,
          .shared_bytes = Call::kStages * S::kBytes + TileWriter::kSharedBytes + kSwizzleBytes},
         {boxes(S::kTokens, S::kDepth), weight, output, TileWriter(output)});
}

}  // namespace keel::gpu::nvidia
