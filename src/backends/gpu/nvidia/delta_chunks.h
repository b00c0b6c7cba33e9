#pragma once

#include "backends/gpu/delta_head.h"
#include "backends/gpu/tile/mma.h"

// Gated DeltaNet for prompts, a chunk of 64 rows at a time. With g the running sum of a chunk's log
// decays, D[t][s] = exp(g[t] - g[s]) for s <= t, B the strengths, and S the state before the chunk:
//   changes = (I + strictly lower(B D * K K'))^-1 B (V - exp(g) K S)
//   reads   = exp(g) Q S + (D * Q K') changes
//   S       = exp(g[last]) S + K' (exp(g[last] - g) changes)
// The two square matrices do not depend on S, so they are made for all chunks at once. Rows past a
// segment's end are zeros, and no row depends on a later one.
namespace keel::gpu::nvidia {

inline constexpr int kChunk = ops::kChunkTokens;
inline constexpr int kDeltaSize = 128;
inline constexpr int kDeltaTaps = 4;
inline constexpr int kChunkThreads = 128;

// One row's share of what its chunk needs, for one value head.
template <class T>
struct alignas(16) ChunkRow {
  T solve[kChunk];  // the inverse, times B
  T score[kChunk];  // D * Q K'
  float from_start;
  float to_end;
};

// Every tile in shared memory has rows of this length, which spreads eight rows over all banks.
inline constexpr int kChunkRowBytes = sizeof(ChunkRow<F16>);
inline constexpr int kChunkTileBytes = kChunk * kChunkRowBytes;
static_assert(kChunkRowBytes == 2 * kDeltaSize + 16);

// Both arrays have a row for each of the prompt lane's.
template <class T>
struct ChunkCall {
  ops::DeltaRule::Spec spec;
  ops::DeltaRule::Args args;
  T* convolved;  // q and k have unit length; what the queries read replaces v
  ChunkRow<T>* chunk_rows;

  __device__ DeltaHead<T> head(int segment, int index) const {
    return {spec, args, args.batch.segments[args.batch.decode_segments + segment], index};
  }
  __device__ T* convolved_at(const DeltaHead<T>& head, int row, int channel) const {
    return convolved + lane_row(head, row) * spec.channels() + spec.column_of(head.index, channel);
  }
  __device__ ChunkRow<T>* chunk_row(const DeltaHead<T>& head, int row) const {
    return chunk_rows + lane_row(head, row) * spec.value_heads + head.index;
  }

  // With `across` thread blocks for each chunk of each segment.
  Grid over_chunks(int across) const {
    return {.x = ceil_div(args.batch.longest_prompt_segment, kChunk),
            .y = across,
            .z = args.batch.segment_count - args.batch.decode_segments,
            .threads = kChunkThreads};
  }

 private:
  __device__ std::ptrdiff_t lane_row(const DeltaHead<T>& head, int row) const {
    return head.segment.first_row - args.batch.decode_rows + row;
  }
};

// The whole block starts copying a chunk's rows, of which `rows` exist, to a tile.
template <int kBytes>
__device__ __forceinline__ void start_tile(std::byte* to, const void* from, int stride, int rows) {
  constexpr int kPieces = kBytes / 16;
  constexpr int kPassRows = kChunkThreads / kPieces;
  const int row = threadIdx.x / kPieces;
  if (kPassRows > kChunk && row >= kChunk) return;
  const int offset = threadIdx.x % kPieces * 16;
  const auto* piece = static_cast<const std::byte*>(from) + row * stride + offset;
  KEEL_UNROLL
  for (int pass = 0; pass < kChunk; pass += kPassRows, piece += kPassRows * stride) {
    copy_async(to + (pass + row) * kChunkRowBytes + offset, piece, pass + row < rows);
  }
}

// The B operands for 16 rows of a tile, as 16 outputs, and 16 of its columns.
__device__ inline Words4 load_outputs(const std::byte* tile, int row, int column) {
  const int lane = threadIdx.x % 32;
  return load_tiles(tile + (row + lane / 16 * 8 + lane % 8) * kChunkRowBytes + column * 2 +
                    lane / 8 % 2 * 16);
}

// Adds to two neighbouring tiles of sums.
template <class T>
__device__ __forceinline__ void mma_pair(float (*sums)[4], const Words4& a, const Words4& b) {
  mma<T>(sums[0], a, b.at[0], b.at[1]);
  mma<T>(sums[1], a, b.at[2], b.at[3]);
}

// The passes before and after the scan. The first two fill the call's arrays.
template <class T>
void convolve_rows(Gpu& gpu, const ChunkCall<T>& call);
template <class T>
void solve_chunks(Gpu& gpu, const ChunkCall<T>& call);
template <class T>
void gate_rows(Gpu& gpu, const ChunkCall<T>& call);

}  // namespace keel::gpu::nvidia
