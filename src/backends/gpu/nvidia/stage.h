#pragma once

#include <algorithm>

#include "backends/gpu/nvidia/operands.h"
#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/ring.h"
#include "backends/gpu/tile/token_rows.h"

namespace keel::gpu::nvidia {

// Handing a stage over costs about as much as multiplying a block of 4-bit weights, so a stage
// holds as many blocks as make about 16 KB, if it has room for their tokens.
constexpr int depth_for(WeightFormat format, int tokens, int most_tokens) {
  return std::max(1, std::min(16 / round_up(coding_of(format).bits, 4), most_tokens / tokens));
}

// One stage of a ring: a box of tokens for kBlocks blocks of weights, and then those blocks.
template <WeightFormat kWeights, int kBoxTokens, int kBlocks, int kStrips = 1,
          class Rows = TokenRows>
struct Stage {
  using Input = Rows;
  static constexpr WeightFormat kFormat = kWeights;
  static constexpr int kTokens = kBoxTokens;
  static constexpr int kTiles = kTokens / kTileTokens;
  static constexpr int kDepth = kBlocks;
  static constexpr int kBlockBytes = block_bytes(kFormat);
  static constexpr int kInputBytes = kDepth * kTokens * Input::kBlockBytes;
  static constexpr int kBytes = round_up(kInputBytes + kDepth * kBlockBytes, kSwizzleBytes);
  static constexpr int kWarpStrips = kStrips;                // which share a warp's loads of tokens
  static constexpr int kWarps = kBlockStrips / kWarpStrips;  // that multiply; one more feeds them
  static constexpr int kThreads = 32 * (kWarps + 1);

  using Sums = float[kWarpStrips][kTiles][4];

  static constexpr int count_in(std::size_t bytes) {
    return std::min(static_cast<int>(bytes / kBytes), kMaxRingStages);
  }

  // Starts the copies of a stage whose weights other thread blocks will want too.
  __device__ static void fill(const Ring<kBytes>& ring, const PackedWeight& weight,
                              const Input& input, int down, int across, int first_token) {
    copy_run(ring.stage() + kInputBytes, weight.block(down, across),
             min(weight.blocks_across() - across, kDepth) * kBlockBytes, ring.filled(),
             Reuse::soon);
    input.template copy<kTokens, kDepth>(ring.stage(), first_token, across, ring.filled());
  }

  __device__ __forceinline__ static StripLane<kFormat> lane_of(const std::byte* stage, int block,
                                                               int strip = 0) {
    return StripLane<kFormat>(stage + kInputBytes + block * kBlockBytes,
                              threadIdx.x / 32 * kWarpStrips + strip, threadIdx.x % 32);
  }

  template <class T>
  __device__ __forceinline__ static void restore_scale(Sums& sums) {
    KEEL_UNROLL
    for (int i = 0; i < kWarpStrips * kTiles * 4; ++i) {
      sums[i / 4 / kTiles][i / 4 % kTiles][i % 4] *= kSumScale<T, kFormat>;
    }
  }

  template <class T>
  __device__ __forceinline__ static void write(const LinearOutput& output, Sums& sums, int down,
                                               int first_token) {
    restore_scale<T>(sums);
    KEEL_UNROLL
    for (int strip = 0; strip < kWarpStrips; ++strip) {
      output.write<T>(sums[strip], down * kBlockStrips + threadIdx.x / 32 * kWarpStrips + strip,
                      first_token, threadIdx.x % 32);
    }
  }

  // Calls body(first, count as a type) to cover a stage's blocks, all at once if it is full.
  template <class Body>
  __device__ __forceinline__ static void for_blocks([[maybe_unused]] int count, Body body) {
    if constexpr (kDepth > 1) {
      if (count < kDepth) {
        KEEL_NO_UNROLL
        for (int block = 0; block < count; ++block) body(block, std::integral_constant<int, 1>{});
        return;
      }
    }
    body(0, std::integral_constant<int, kDepth>{});
  }
};

// A box of tokens in shared memory. With one tile, it may have fewer than eight.
struct TokenBox {
  const std::byte* rows;
  int tokens;
};

// A stage that each warp multiplies on its own.
template <WeightFormat kFormat, int kTokens, int kDepth, int kStrips = 1>
struct WarpStage : Stage<kFormat, kTokens, kDepth, kStrips> {
  using S = Stage<kFormat, kTokens, kDepth, kStrips>;

  // Adds the first `count` blocks, or all, and drains the stage.
  template <class T>
  __device__ __forceinline__ static void multiply(const Ring<S::kBytes>& ring, int count,
                                                  typename S::Sums& sums, TokenBox box) {
    S::for_blocks(count, [&](int first, auto blocks) {
      KEEL_UNROLL
      for (int i = 0; i < decltype(blocks)::value; ++i) {
        multiply_block<T>(ring.stage(), first + i, sums, box);
      }
    });
    ring.drain();
  }

 private:
  template <class T>
  __device__ __forceinline__ static void multiply_block(const std::byte* stage, int block,
                                                        typename S::Sums& sums, TokenBox box) {
    const int lane = threadIdx.x % 32;
    const int token = min(lane % 8, box.tokens - 1);
    const std::byte* rows = box.rows + block * box.tokens * kSwizzledRowBytes;
    Operands weights[kStrips];
    KEEL_UNROLL
    for (int strip = 0; strip < kStrips; ++strip) {
      weights[strip] = operands_of<T>(S::lane_of(stage, block, strip));
    }
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; step += 2) {
      KEEL_UNROLL
      for (int tile = 0; tile < S::kTiles; ++tile) {
        const Words4 tokens =
            load_tiles(rows + tile * kSwizzleBytes + swizzled(token, step * 2 + lane / 8));
        KEEL_UNROLL
        for (int strip = 0; strip < kStrips; ++strip) {
          mma<T>(sums[strip][tile], weights[strip].steps[step], tokens.at[0], tokens.at[1]);
          mma<T>(sums[strip][tile], weights[strip].steps[step + 1], tokens.at[2], tokens.at[3]);
        }
      }
    }
  }
};

}  // namespace keel::gpu::nvidia
