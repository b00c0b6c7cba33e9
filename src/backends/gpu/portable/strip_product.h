#pragma once

#include "backends/gpu/tile/epilogue.h"
#include "backends/gpu/tile/strip.h"

// A thread block multiplies one strip of a weight by one tile of tokens. Its teams of 32 threads
// take turns along the row, whatever the wave size.
namespace keel::gpu::portable {

inline constexpr int kStripTeams = 4;
inline constexpr int kStripThreads = kStripTeams * kStripLanes;

// `tokens` holds each token's row of the input, or null. The first team gets true, and the sums.
template <WeightFormat kFormat, class T>
__device__ bool multiply_strip(const PackedWeight& weight, int strip,
                               const T* const (&tokens)[kTileTokens], float (&tile)[1][4]) {
  __shared__ float parts[kTileTokens][2][kStripThreads];
  const int team = thread_index() / kStripLanes;
  const int lane = thread_index() % kStripLanes;
  float sums[kTileTokens][2] = {};
  for (int across = team; across < weight.blocks_across(); across += kStripTeams) {
    const StripLane<kFormat> weights(weight.block(strip / kBlockStrips, across),
                                     strip % kBlockStrips, lane);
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
  }
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens * 2; ++i) {
    parts[i / 2][i % 2][thread_index()] = sums[i / 2][i % 2];
  }
  __syncthreads();
  if (team != 0) return false;

  for (int part = 0; part < kStripTeams * 4; ++part) {
    const int thread = part / 4 * kStripLanes + lane / 4 * 4 + part % 4;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) tile[0][i] += parts[lane % 4 * 2 + i % 2][i / 2][thread];
  }
  return true;
}

}  // namespace keel::gpu::portable
