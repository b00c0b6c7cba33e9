#pragma once

#include "backends/gpu/tile/mma.h"
#include "backends/gpu/tile/reduce.h"
#include "ops/sparse_attention.h"

// Sixteen heads of one row against 32 gathered keys at a time. Each of four warps has a quarter of
// a head's values, for the scores and for the sums alike, so they share only the parts of the
// scores.
namespace keel::gpu::nvidia {

inline constexpr int kSparseKeys = 32;
inline constexpr int kSparseHeads = 16;
inline constexpr int kSparseWarps = 4;

// A warp's columns of a tile's keys or values, in shared memory.
template <class T, int kColumns>
struct SparseStage {
  static constexpr int kRuns = kColumns / 8;

  Words4 rows[kSparseKeys][kRuns + 1];  // one more spreads them over the banks

  // `from(key)` is null for one that is to be zeros.
  template <class From>
  __device__ __forceinline__ void fetch(const ops::KeyFormat& format, const std::byte* any,
                                        const From& from) {
    const int run = thread_index() % kRuns;
    const int first_key = thread_index() % 32 / kRuns;
    const int column = thread_index() / 32 * kColumns + 8 * run;
    if (column >= format.coded) {
      KEEL_UNROLL
      for (int n = 0; n < kRuns; ++n) {
        const int key = first_key + n * (32 / kRuns);
        const std::byte* row = from(key);
        copy_async(&rows[key][run], row != nullptr ? row + 2 * column - format.coded : any,
                   row != nullptr);
      }
      return;
    }
    std::uint64_t codes[kRuns];
    float scales[kRuns];
    KEEL_UNROLL
    for (int n = 0; n < kRuns; ++n) {
      const std::byte* row = from(first_key + n * (32 / kRuns));
      codes[n] = row != nullptr ? *reinterpret_cast<const std::uint64_t*>(row + column) : 0;
      scales[n] = row != nullptr ? format.scale_of(row, column) : 0;
    }
    KEEL_UNROLL
    for (int n = 0; n < kRuns; ++n) {
      const auto value = [&](int i) {
        return widen(E4M3{static_cast<std::uint8_t>(codes[n] >> 8 * i)}) * scales[n];
      };
      Words4 words;
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) words.at[i] = round_pair<T>(value(2 * i), value(2 * i + 1));
      rows[first_key + n * (32 / kRuns)][run] = words;
    }
  }
};

// Each lane's scores, from each warp.
using ScoreParts = Words4[kSparseWarps][kSparseKeys / 8][32];

template <class T, int kColumns>
class SparseTile {
 public:
  using Stage = SparseStage<T, kColumns>;

  // Lane (g, t) has heads g and g + 8, and of each eight columns 2t and 2t + 1.
  float sums[kColumns / 8][4] = {};
  float largest[2] = {-INFINITY, -INFINITY};
  float totals[2] = {};  // of the lane's own keys, until end()

  __device__ __forceinline__ SparseTile(const T* first_query, int stride, int heads) {
    const int lane = thread_index() % 32;
    KEEL_UNROLL
    for (int i = 0; i < kColumns / 4; ++i) {
      const int head = lane / 4 + i % 2 * 8;
      const int column = thread_index() / 32 * kColumns + i / 2 * 8 + lane % 4 * 2;
      queries_[i / 4].at[i % 4] =
          head < heads
              ? *reinterpret_cast<const std::uint32_t*>(first_query + head * stride + column)
              : 0;
    }
  }

  // The whole block calls this.
  __device__ __forceinline__ void add(const Stage& keys, const Stage& values, int count,
                                      float scale, ScoreParts& parts) {
    float scores[kKeyTiles][4];
    score(keys, parts, scores);
    weigh(scores, count, scale);
    const int lane = thread_index() % 32;
    KEEL_UNROLL
    for (int step = 0; step < kKeyTiles / 2; ++step) {
      Words4 weights;
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float* pair = scores[2 * step + i / 2] + i % 2 * 2;
        weights.at[i] = round_pair<T>(pair[0], pair[1]);
      }
      KEEL_UNROLL
      for (int run = 0; run < Stage::kRuns; run += 2) {
        const Words4 tiles =
            load_tiles_transposed(&values.rows[16 * step + lane % 16][run + lane / 16]);
        mma<T>(sums[run], weights, tiles.at[0], tiles.at[1]);
        mma<T>(sums[run + 1], weights, tiles.at[2], tiles.at[3]);
      }
    }
  }

  __device__ __forceinline__ void end() {
    for (float& total : totals) total = reduce_lanes(total, 4, Sum());
  }

 private:
  static constexpr int kKeyTiles = kSparseKeys / 8;

  __device__ __forceinline__ void score(const Stage& keys, ScoreParts& parts,
                                        float (&scores)[kKeyTiles][4]) const {
    const int lane = thread_index() % 32;
    KEEL_UNROLL
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      float part[4] = {};
      KEEL_UNROLL
      for (int run = 0; run < Stage::kRuns; run += 4) {
        const Words4 tiles = load_tiles(&keys.rows[8 * tile + lane % 8][run + lane / 8]);
        mma<T>(part, queries_[run / 2], tiles.at[0], tiles.at[1]);
        mma<T>(part, queries_[run / 2 + 1], tiles.at[2], tiles.at[3]);
      }
      Words4 words;
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) words.at[i] = reinterpret_bits<std::uint32_t>(part[i]);
      parts[thread_index() / 32][tile][lane] = words;
    }
    __syncthreads();
    KEEL_UNROLL
    for (int n = 0; n < kKeyTiles * kSparseWarps; ++n) {
      const Words4 words = parts[n % kSparseWarps][n / kSparseWarps][lane];
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        float& score = scores[n / kSparseWarps][i];
        score = (n % kSparseWarps == 0 ? 0 : score) + reinterpret_bits<float>(words.at[i]);
      }
    }
  }

  __device__ __forceinline__ void weigh(float (&scores)[kKeyTiles][4], int count, float scale) {
    constexpr float kLog2E = 1.4426950409F;
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      float next = largest[half];
      KEEL_UNROLL
      for (int i = 0; i < 2 * kKeyTiles; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        score = i / 2 * 8 + thread_index() % 4 * 2 + i % 2 < count ? score * scale : -INFINITY;
        next = fmaxf(next, score);
      }
      next = reduce_lanes(next, 4, Max());
      const float shrink = fast_exp2((largest[half] - next) * kLog2E);
      largest[half] = next;
      totals[half] *= shrink;
      KEEL_UNROLL
      for (int i = 0; i < 2 * kKeyTiles; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        totals[half] += score = fast_exp2((score - next) * kLog2E);
      }
      KEEL_UNROLL
      for (int i = 0; i < kColumns / 4; ++i) sums[i / 2][2 * half + i % 2] *= shrink;
    }
  }

  Words4 queries_[kColumns / 16];
};

}  // namespace keel::gpu::nvidia
