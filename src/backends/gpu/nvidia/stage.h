#pragma once

#include "backends/gpu/nvidia/operands.h"
#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/token_rows.h"

namespace keel::gpu::nvidia {

// One stage of a ring of at most kRingBytes: kTiles tiles of tokens, and then a block of weights.
template <WeightFormat kFormat, int kTiles, int kRingBytes, int kStrips>
struct Stage {
  static constexpr int kTokens = kTiles * kTileTokens;
  static constexpr int kWeightBytes = block_bytes(kFormat);
  static constexpr int kInputBytes = kTokens * kTokenBytes;
  static constexpr int kStageBytes = round_up(kInputBytes + kWeightBytes, kSwizzleBytes);
  static constexpr int kStages = kRingBytes / kStageBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes + kSwizzleBytes;
  static constexpr int kWarpStrips = kStrips;                // which share a warp's loads of tokens
  static constexpr int kWarps = kBlockStrips / kWarpStrips;  // that multiply; one more feeds them
  static constexpr int kThreads = 32 * (kWarps + 1);

  using Sums = float[kWarpStrips][kTiles][4];

  template <class T>
  __device__ __forceinline__ static void write(const LinearOutput& output, Sums& sums, int down,
                                               int first_token) {
    KEEL_UNROLL
    for (int strip = 0; strip < kWarpStrips; ++strip) {
      output.write<T>(sums[strip], down * kBlockStrips + threadIdx.x / 32 * kWarpStrips + strip,
                      first_token, threadIdx.x % 32);
    }
  }

  template <class T>
  __device__ __forceinline__ static void multiply(const std::byte* stage, Sums& sums) {
    const int lane = threadIdx.x % 32;
    Operands weights[kWarpStrips];
    KEEL_UNROLL
    for (int strip = 0; strip < kWarpStrips; ++strip) {
      weights[strip] = operands_of<T>(
          StripLane<kFormat>(stage + kInputBytes, threadIdx.x / 32 * kWarpStrips + strip, lane));
    }
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; step += 2) {
      KEEL_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        const Words4 tokens =
            load_tiles(stage + tile * kSwizzleBytes + swizzled(lane % 8, step * 2 + lane / 8));
        KEEL_UNROLL
        for (int strip = 0; strip < kWarpStrips; ++strip) {
          mma<T>(sums[strip][tile], weights[strip].steps[step], tokens.at[0], tokens.at[1]);
          mma<T>(sums[strip][tile], weights[strip].steps[step + 1], tokens.at[2], tokens.at[3]);
        }
      }
    }
  }
};

}  // namespace keel::gpu::nvidia
