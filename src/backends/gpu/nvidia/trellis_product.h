#pragma once

#include "backends/gpu/nvidia/trellis_stream.h"
#include "backends/gpu/trellis_passes.h"

// A thread block multiplies some blocks of one band of an EXL3 weight. Each warp has a strip, whose
// streams it reads straight from memory, and the inputs lie in shared memory.
namespace keel::gpu::nvidia {

inline constexpr int kTrellisWarps = kTrellisBlock / kStripRows;
inline constexpr int kBlockInputBytes = 2 * kTrellisBlock;
// Spreads rows of inputs over the banks.
inline constexpr int kInputPadding = 16;

static_assert(32 * kTrellisWarps == kRotationThreads);

struct Piece {
  int band;
  int first;  // these two count blocks of 128 columns
  int count;
};

// A warp's place in a piece. It keeps the L2 cache a few blocks ahead.
class StripCursor {
 public:
  __device__ StripCursor(const TrellisShape& shape, const std::uint32_t* words, const Piece& piece)
      : block_words_(kTrellisBlock / kTrellisTileColumns * shape.tile_words()),
        panel_(words +
               (piece.band * kTrellisWarps + thread_index() / 32) / 2 * shape.panel_words() +
               piece.first * block_words_),
        streams_(panel_ + stream_offset(shape, thread_index() / 32)) {}

  __device__ const std::uint32_t* streams() const { return streams_; }

  __device__ void prefetch_first(int blocks) const {
    for (int block = 0; block < min(blocks, kAhead); ++block) prefetch_block(block);
  }

  __device__ void prefetch_after(int block, int blocks) const {
    if (block + kAhead < blocks) prefetch_block(block + kAhead);
  }

 private:
  static constexpr int kAhead = 4;

  // Two warps share a panel, and one of them asks.
  __device__ void prefetch_block(int block) const {
    if (const int word = thread_index() % 64 * 32; word < block_words_) {
      prefetch_line(panel_ + block * block_words_ + word);
    }
  }

  int block_words_;
  const std::uint32_t* panel_;
  const std::uint32_t* streams_;
};

// The rotated inputs of a piece's picks. They are either all made at the start, or copied from the
// slab a few blocks ahead.
template <class T, int kTokens>
class PieceInputs {
 public:
  static constexpr int kStages = 3;
  static constexpr int kStagedRowBytes = kBlockInputBytes + kInputPadding;
  static constexpr int kStagedBytes = kStages * kTokens * kStagedRowBytes;

  __device__ PieceInputs(const TrellisSlab& slab, const Piece& piece, const int* picks, int count,
                         bool are_own)
      : slab_(slab), piece_(piece), picks_(picks), count_(count), are_own_(are_own) {}

  // The whole block calls these two.
  __device__ __forceinline__ void start() const {
    if (!are_own_) {
      for (int block = 0; block < kStages - 1; ++block) fetch(block);
      return;
    }
    KEEL_NO_UNROLL
    for (int pick = 0; pick < count_; ++pick) {
      const int first = piece_.first * kTrellisBlock;
      T* row = reinterpret_cast<T*>(shared_memory() + pick * row_bytes());
      slab_.rotate_row(
          pick, first, first + piece_.count * kTrellisBlock, kRotationColumns,
          [&](int column, const Quad& values) { store_run(row + column - first, values); });
    }
    __syncthreads();
  }

  // This lane's 16 columns of a block's first 64, in the first tile of picks.
  __device__ __forceinline__ const std::byte* take(int block) const {
    const int lane = thread_index() % 32;
    const std::byte* first = shared_memory() + lane % 4 * 2 * kTrellisTileColumns;
    if (are_own_) return first + min(lane / 4, count_ - 1) * row_bytes() + block * kBlockInputBytes;
    await_copies<kStages - 2>();
    __syncthreads();
    fetch(block + kStages - 1);
    return first + (block % kStages * kTokens + lane / 4) * kStagedRowBytes;
  }

  __device__ int count() const { return count_; }

 private:
  __device__ int row_bytes() const { return piece_.count * kBlockInputBytes + kInputPadding; }

  __device__ __forceinline__ void fetch(int block) const {
    constexpr int kRuns = kBlockInputBytes / 16;
    const int run = thread_index() % kRuns;
    KEEL_UNROLL
    for (int i = 0; i < kTokens * kRuns; i += kRotationThreads) {
      const int row = (i + thread_index()) / kRuns;
      if (row >= count_ || block >= piece_.count) break;
      copy_async(
          shared_memory() + (block % kStages * kTokens + row) * kStagedRowBytes + 16 * run,
          slab_.inputs.row<T>(picks_[row]) + (piece_.first + block) * kTrellisBlock + 8 * run);
    }
    commit_copies();
  }

  const TrellisSlab& slab_;
  const Piece& piece_;
  const int* picks_;
  int count_;
  bool are_own_;
};

// A step takes four of a lane's 16 columns that lie together.
template <class T, int kTiles>
__device__ __forceinline__ void add_products(const Operands& weights, const std::byte* inputs,
                                             int picks, float (&sums)[kTiles][4]) {
  KEEL_UNROLL
  for (int tile = 0; tile < kTiles; ++tile) {
    if (tile == 4 && picks <= 4 * 8) break;
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Words4 tokens = reinterpret_cast<const Words4*>(
          inputs + tile * 8 * (kBlockInputBytes + kInputPadding))[half];
      KEEL_UNROLL
      for (int i = 0; i < 4; i += 2) {
        const std::uint32_t* first = weights.steps[i].at + 2 * half;
        const std::uint32_t* second = weights.steps[i + 1].at + 2 * half;
        mma<T>(sums[tile], {{first[0], first[1], second[0], second[1]}}, tokens.at[i],
               tokens.at[i + 1]);
      }
    }
  }
}

// Each stream is loaded while the one before is decoded.
template <class T, bool kMul1, int kTiles>
__device__ __forceinline__ void multiply_piece(const TrellisShape& shape, const StripCursor& strip,
                                               int blocks, const PieceInputs<T, 8 * kTiles>& inputs,
                                               float (&sums)[kTiles][4]) {
  visit_bits(shape.bits, [&](auto bits) {
    using Own = Stream<decltype(bits)::value>;
    const std::uint32_t* words = strip.streams();
    Own even(words);
    KEEL_NO_UNROLL
    for (int block = 0; block < blocks; ++block) {
      const Own odd(words + Own::kStride);
      strip.prefetch_after(block, blocks);
      const std::byte* rows = inputs.take(block);
      add_products<T>(even.template decode<T, kMul1>(shape.codebook), rows, inputs.count(), sums);
      words += block + 1 < blocks ? 2 * Own::kStride : 0;
      even = Own(words);
      add_products<T>(odd.template decode<T, kMul1>(shape.codebook), rows + kBlockInputBytes / 2,
                      inputs.count(), sums);
    }
  });
}

}  // namespace keel::gpu::nvidia
