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
  T* convolved;  // q and k have unit length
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

  // These two start copying the chunk at row `first` to shared memory. `part` is 0 for q, 1 for k
  // and 2 for v.
  __device__ void start_part(std::byte* to, const DeltaHead<T>& head, int first, int part) const {
    start<2 * kDeltaSize>(to, convolved_at(head, first, part * kDeltaSize), 2 * spec.channels(),
                          head.segment.rows - first);
  }
  __device__ void start_chunk_rows(std::byte* to, const DeltaHead<T>& head, int first) const {
    start<kChunkRowBytes>(to, chunk_row(head, first), kChunkRowBytes * spec.value_heads,
                          head.segment.rows - first);
  }

 private:
  __device__ std::ptrdiff_t lane_row(const DeltaHead<T>& head, int row) const {
    return head.segment.first_row - args.batch.decode_rows + row;
  }

  template <int kBytes>
  __device__ static void start(std::byte* to, const void* from, int stride, int rows) {
    constexpr int kPieces = kBytes / 16;
    for (int i = thread_index(); i < kChunk * kPieces; i += block_threads()) {
      const int row = i / kPieces;
      copy_async(
          to + row * kChunkRowBytes + i % kPieces * 16,
          static_cast<const std::byte*>(from) + min(row, rows - 1) * stride + i % kPieces * 16,
          row < rows);
    }
  }
};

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

template <class T>
struct alignas(8) Four {
  T at[4];
};

template <class T>
__device__ Four<T> load_four(const T* from) {
  if (reinterpret_cast<std::uintptr_t>(from) % 8 == 0)
    return *reinterpret_cast<const Four<T>*>(from);
  return {{from[0], from[1], from[2], from[3]}};
}

template <class T>
__device__ void store_four(T* to, const Four<T>& values) {
  if (reinterpret_cast<std::uintptr_t>(to) % 8 == 0) {
    *reinterpret_cast<Four<T>*>(to) = values;
  } else {
    for (int i = 0; i < 4; ++i) to[i] = values.at[i];
  }
}

// Fills both of the call's arrays.
template <class T>
void prepare_chunks(Gpu& gpu, const ChunkCall<T>& call);

}  // namespace keel::gpu::nvidia
