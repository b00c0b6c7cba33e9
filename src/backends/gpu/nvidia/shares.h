#pragma once

#include "backends/gpu/nvidia/stage.h"

// How thread blocks share a weight, and join their sums. Their grid is groups of tokens by shares.
namespace keel::gpu::nvidia {

// The most shares that hold parts of one band.
inline constexpr int kMaxSplits = 8;

struct alignas(16) TileSums {
  float at[4];
};

// A band is the blocks of 128 rows of the weight.
struct Shares {
  int count;
  int band_blocks;
  int blocks;

  __device__ int first_block(int share) const {
    return static_cast<int>(std::int64_t{share} * blocks / count);
  }
  __device__ int holder(int block) const {
    return static_cast<int>((std::int64_t{block + 1} * count - 1) / blocks);
  }
};

struct MmaCall {
  TokenRows input;
  const std::byte* weight;
  Shares shares;
  LinearOutput output;
  TileSums* partial_sums;
  int* counters;
};

// One warp's view of a band that several shares hold. A share has at most two such, at its ends.
template <class S>
class SplitBand {
 public:
  __device__ SplitBand(const MmaCall& call, int band)
      : call_(call),
        first_(call.shares.holder(band * call.shares.band_blocks)),
        holders_(call.shares.holder((band + 1) * call.shares.band_blocks - 1) - first_ + 1),
        starts_late_(call.shares.first_block(first_) < band * call.shares.band_blocks) {}

  __device__ bool is_split() const { return holders_ > 1; }

  __device__ __forceinline__ void store(const typename S::Sums& sums) const {
    KEEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      const float* sum = sums[i / kTiles][i % kTiles];
      if (is_real(i)) part(blockIdx.y - first_, i) = {{sum[0], sum[1], sum[2], sum[3]}};
    }
  }

  // One lane calls this. It is true in the warp that comes last.
  __device__ bool arrive() const {
    int* counter =
        call_.counters + (blockIdx.x * gridDim.y + first_) * S::kWarps + threadIdx.x / 32;
    const bool last = atomicAdd(counter, 1) == holders_ - 1;
    if (last) *counter = 0;
    return last;
  }

  // Adds the parts to `sums` in order, loading as many at once as the registers hold.
  __device__ __forceinline__ void add_parts(typename S::Sums& sums) const {
    constexpr int kTogether = kHeld > 4 ? 16 / kHeld : kMaxSplits;
    for (int first = 0; first < holders_; first += kTogether) {
      TileSums loaded[kTogether][kHeld];
      KEEL_UNROLL
      for (int n = 0; n < kTogether * kHeld; ++n) {
        const int holder = first + n / kHeld;
        const int i = n % kHeld;
        loaded[n / kHeld][i] = holder < holders_ && is_real(i) ? part(holder, i) : TileSums{};
      }
      KEEL_UNROLL
      for (int n = 0; n < kTogether * kHeld; ++n) {
        const int i = n % kHeld;
        KEEL_UNROLL
        for (int j = 0; j < 4; ++j) sums[i / kTiles][i % kTiles][j] += loaded[n / kHeld][i].at[j];
      }
    }
  }

 private:
  static constexpr int kTiles = S::kTokens / kTileTokens;
  static constexpr int kHeld = S::kWarpStrips * kTiles;

  __device__ bool is_real(int i) const {
    const int token = blockIdx.x * S::kTokens + i % kTiles * kTileTokens + threadIdx.x % 4 * 2;
    return token < call_.output.matrix.rows;
  }

  __device__ TileSums& part(int holder, int i) const {
    const int end = 2 * (blockIdx.x * gridDim.y + first_ + holder) + (holder == 0 && starts_late_);
    return call_.partial_sums[(end * kHeld + i) * 32 * S::kWarps + threadIdx.x];
  }

  const MmaCall& call_;
  int first_;
  int holders_;
  bool starts_late_;  // the first holder has another band before this one
};

}  // namespace keel::gpu::nvidia
