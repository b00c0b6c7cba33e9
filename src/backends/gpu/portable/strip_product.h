#pragma once

#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/strip.h"

// A thread block multiplies one strip of a weight by one tile of tokens. Its teams of 32 threads
// take turns along the row, whatever the wave size.
namespace keel::gpu::portable {

inline constexpr int kStripTeams = 4;
inline constexpr int kStripThreads = kStripTeams * kStripLanes;

// Calls body(weights, across) for this thread's blocks.
template <WeightFormat kFormat, class Body>
__device__ __forceinline__ void for_strip_blocks(const PackedWeight& weight, int strip, Body body) {
  for (int across = thread_index() / kStripLanes; across < weight.blocks_across();
       across += kStripTeams) {
    body(StripLane<kFormat>(weight.block(strip / kBlockStrips, across), strip % kBlockStrips,
                            thread_index() % kStripLanes),
         across);
  }
}

// Adds up every thread's sums for its upper and lower row. The first team gets true, and the tile.
__device__ __forceinline__ bool join_teams(const float (&sums)[kTileTokens][2],
                                           float (&tile)[1][4]) {
  __shared__ float parts[kTileTokens][2][kStripThreads];
  const int lane = thread_index();
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens * 2; ++i) {
    parts[i / 2][i % 2][thread_index()] = sums[i / 2][i % 2];
  }
  __syncthreads();
  if (lane >= kStripLanes) return false;

  for (int part = 0; part < kStripTeams * 4; ++part) {
    const int thread = part / 4 * kStripLanes + lane / 4 * 4 + part % 4;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) tile[0][i] += parts[lane % 4 * 2 + i % 2][i / 2][thread];
  }
  return true;
}

// `tokens` holds each token's row of the input, or null. The result is as for join_teams().
template <WeightFormat kFormat, class T>
__device__ bool multiply_strip(const PackedWeight& weight, int strip,
                               const T* const (&tokens)[kTileTokens], float (&tile)[1][4]) {
  const int lane = thread_index() % kStripLanes;
  float sums[kTileTokens][2] = {};
  for_strip_blocks<kFormat>(weight, strip, [&](const StripLane<kFormat>& weights, int across) {
    // Values v and v + 2 share a column, in the strip's upper and lower half.
    KEEL_UNROLL
    for (int pair = 0; pair < kLaneValues / 2; ++pair) {
      const int value = pair / 2 * 4 + pair % 2;
      const int column = across * kBlockColumns + column_in_strip(lane, value);
      if (column >= weight.shape.columns) continue;
      const float upper = weights[value];
      const float lower = weights[value + 2];
      KEEL_UNROLL
      for (int token = 0; token < kTileTokens; ++token) {
        if (tokens[token] == nullptr) continue;
        const float x = widen(tokens[token][column]);
        sums[token][0] = fmaf(upper, x, sums[token][0]);
        sums[token][1] = fmaf(lower, x, sums[token][1]);
      }
    }
  });
  return join_teams(sums, tile);
}

}  // namespace keel::gpu::portable
