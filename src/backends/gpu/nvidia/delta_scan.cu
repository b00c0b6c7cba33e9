// The part of chunked Gated DeltaNet that goes from chunk to chunk. Every product is transposed, so
// that a warp keeps 16 values of a head's state in its accumulators, feeds each result to the next
// multiply from registers, and never needs another warp's.

#include "backends/gpu/nvidia/delta_chunks.h"
#include "backends/gpu/nvidia/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::DeltaRule;

constexpr int kBlockValues = kChunkThreads / 32 * 16;
constexpr int kSharedBytes = 4 * kChunkTileBytes;

// A warp's 16 values, by keys or by rows.
using StateSums = float[kDeltaSize / 8][4];
using RowSums = float[kChunk / 8][4];

// Calls body(value, column, sum) for a lane's share.
template <int kTiles, class Body>
__device__ __forceinline__ void for_sums(float (&sums)[kTiles][4], Body body) {
  const int value = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int column = threadIdx.x % 4 * 2;
  KEEL_UNROLL
  for (int i = 0; i < 4 * kTiles; ++i) {
    body(value + i / 2 % 2 * 8, column + i / 4 * 8 + i % 2, sums[i / 4][i % 4]);
  }
}

// Two neighbouring tiles of sums as an A operand.
template <class T>
__device__ __forceinline__ Words4 as_operand(const float (*sums)[4]) {
  return {{round_pair<T>(sums[0][0], sums[0][1]), round_pair<T>(sums[0][2], sums[0][3]),
           round_pair<T>(sums[1][0], sums[1][1]), round_pair<T>(sums[1][2], sums[1][3])}};
}

// sums += left * tile', where a lower triangle of a tile has nothing right of its diagonal.
template <class T, bool kLower, int kTiles>
__device__ __forceinline__ void multiply(RowSums& sums, const float (&left)[kTiles][4],
                                         const std::byte* tile) {
  KEEL_UNROLL
  for (int column = 0; column < 8 * kTiles; column += 16) {
    const Words4 operand = as_operand<T>(left + column / 8);
    KEEL_UNROLL
    for (int row = kLower ? column : 0; row < kChunk; row += 16) {
      mma_pair<T>(sums + row / 8, operand, load_outputs(tile, row, column));
    }
  }
}

template <class T>
__device__ __forceinline__ void add_changes(StateSums& state, const RowSums& changes,
                                            const std::byte* keys) {
  keys += threadIdx.x % 16 * kChunkRowBytes + threadIdx.x % 32 / 16 * 16;
  KEEL_UNROLL
  for (int row = 0; row < kChunk; row += 16) {
    const Words4 operand = as_operand<T>(changes + row / 8);
    KEEL_UNROLL
    for (int key = 0; key < kDeltaSize; key += 16) {
      mma_pair<T>(state + key / 8, operand,
                  load_tiles_transposed(keys + row * kChunkRowBytes + key * 2));
    }
  }
}

// The grid is parts of a head's values, by value heads, by segments. Each tile is refilled as soon
// as its last reader is done, so one set is enough, which any card with tensor cores has room for.
template <class T>
__global__ void __launch_bounds__(kChunkThreads) scan(const __grid_constant__ ChunkCall<T> call) {
  begin_kernel();
  const DeltaHead<T> head = call.head(blockIdx.z, blockIdx.y);
  const int first_value = blockIdx.x * kBlockValues;
  std::byte* queries = shared_memory();
  std::byte* keys = queries + kChunkTileBytes;
  std::byte* values = keys + kChunkTileBytes;
  std::byte* squares = values + kChunkTileBytes;
  std::byte* results = values + 2 * kBlockValues;  // in the same tile
  const auto* rows = reinterpret_cast<const ChunkRow<T>*>(squares);

  const std::ptrdiff_t stride = call.spec.channels();
  const T* all_queries = call.convolved_at(head, 0, 0);
  const T* all_keys = call.convolved_at(head, 0, kDeltaSize);
  T* all_values = call.convolved_at(head, 0, 2 * kDeltaSize + first_value);
  const ChunkRow<T>* all_squares = call.chunk_row(head, 0);
  const auto start_early = [&](int first) {
    if (const int left = head.segment.rows - first; left > 0) {
      start_tile<2 * kDeltaSize>(queries, all_queries + first * stride, 2 * stride, left);
      start_tile<2 * kBlockValues>(values, all_values + first * stride, 2 * stride, left);
    }
    commit_copies();
  };
  const auto start_late = [&](int first) {
    if (const int left = head.segment.rows - first; left > 0) {
      start_tile<2 * kDeltaSize>(keys, all_keys + first * stride, 2 * stride, left);
      const ChunkRow<T>* from = all_squares + first * std::ptrdiff_t{call.spec.value_heads};
      const int row_bytes = kChunkRowBytes * call.spec.value_heads;
      start_tile<2 * kDeltaSize>(squares, from, row_bytes, left);
      start_tile<16>(squares + 2 * kDeltaSize, &from->from_start, row_bytes, left);
    }
    commit_copies();
  };
  start_early(0);
  start_late(0);
  float* slot = head.state(0, first_value);
  const auto stored = [slot](int key, int value) -> float& {
    return slot[(key / 4 * kDeltaSize + value) * 4 + key % 4];
  };
  StateSums state;
  for_sums(state, [&](int value, int key, float& sum) { sum = stored(key, value); });

  for (int first = 0; first < head.segment.rows; first += kChunk) {
    const int left = head.segment.rows - first;
    // The late copies have little time to land, so they should find their rows in the L2 cache.
    if (const int row = kChunk + thread_index() / 2; row < left) {
      const int half = thread_index() % 2;
      prefetch_line(all_keys + (first + row) * stride + half * kDeltaSize / 2);
      const ChunkRow<T>* ahead = call.chunk_row(head, first + row);
      prefetch_line(half == 0 ? ahead->solve : ahead->score);
    }
    await_copies<1>();
    __syncthreads();
    RowSums reads = {};
    multiply<T, false>(reads, state, queries);
    await_copies<0>();
    __syncthreads();
    RowSums errors = {};
    multiply<T, false>(errors, state, keys);
    for_sums(errors, [&](int value, int row, float& sum) {
      const T wanted = reinterpret_cast<const T*>(values + row * kChunkRowBytes)[value];
      sum = fmaf(-rows[row].from_start, sum, widen(wanted));
    });
    for_sums(reads, [&](int, int row, float& sum) { sum *= rows[row].from_start; });
    __syncthreads();
    start_early(first + kChunk);

    RowSums changes = {};
    multiply<T, true>(changes, errors, squares + offsetof(ChunkRow<T>, solve));
    multiply<T, true>(reads, changes, squares + offsetof(ChunkRow<T>, score));
    for_sums(reads, [&](int value, int row, float sum) {
      reinterpret_cast<T*>(results + row * kChunkRowBytes)[value] = round_to<T>(sum);
    });
    const float decay = rows[min(left, kChunk) - 1].from_start;
    for_sums(state, [&](int, int, float& sum) { sum *= decay; });
    for_sums(changes, [&](int, int row, float& sum) { sum *= rows[row].to_end; });
    add_changes<T>(state, changes, keys);
    __syncthreads();
    start_late(first + kChunk);
    constexpr int kPieces = kBlockValues / 8;
    for (int row = threadIdx.x / kPieces; row < min(left, kChunk); row += kChunkThreads / kPieces) {
      const int piece = threadIdx.x % kPieces;
      reinterpret_cast<Words4*>(all_values + (first + row) * stride)[piece] =
          reinterpret_cast<const Words4*>(results + row * kChunkRowBytes)[piece];
    }
  }

  for_sums(state, [&](int value, int key, float sum) { stored(key, value) = sum; });
}

std::size_t convolved_bytes(const DeltaRule::Spec& spec, int rows) {
  return size_of(spec.served) * spec.channels() * rows;
}

template <class T>
void run_as(Gpu& gpu, const DeltaRule::Spec& spec, const DeltaRule::Args& args, void* scratch) {
  const ops::Batch& batch = args.batch;
  std::byte* chunk_rows =
      static_cast<std::byte*>(scratch) + convolved_bytes(spec, batch.rows_in(ops::Lane::prompt));
  const ChunkCall<T> call{spec, args, static_cast<T*>(scratch),
                          reinterpret_cast<ChunkRow<T>*>(chunk_rows)};
  convolve_rows(gpu, call);
  solve_chunks(gpu, call);
  launch(gpu, scan<T>,
         {.x = kDeltaSize / kBlockValues,
          .y = spec.value_heads,
          .z = batch.segment_count - batch.decode_segments,
          .threads = kChunkThreads,
          .shared_bytes = kSharedBytes},
         call);
  gate_rows(gpu, call);
}

void run(Gpu& gpu, const DeltaRule::Spec& spec, const DeltaRule::Args& args, void* scratch) {
  (spec.served == DType::f16 ? run_as<F16> : run_as<BF16>)(gpu, spec, args, scratch);
}

}  // namespace

ops::Kernel<DeltaRule> chunked_delta_rule(Gpu& gpu) {
  return {"mma_chunked", on(gpu, run),
          [&gpu](const DeltaRule::Spec& spec, ops::Lane lane) -> std::string_view {
            if (lane != ops::Lane::prompt) return ops::kOtherLane;
            if (!gpu.features().tensor_cores) return "no tensor cores";
            if (spec.served == DType::f32) return "needs a 16-bit dtype";
            const bool fits = spec.key_size == kDeltaSize && spec.value_size == kDeltaSize &&
                              spec.taps == kDeltaTaps;
            return fits ? "" : "needs heads of 128 and 4 taps";
          },
          [](const DeltaRule::Spec& spec, int max_rows) {
            return convolved_bytes(spec, max_rows) +
                   std::size_t{kChunkRowBytes} * spec.value_heads * max_rows;
          }};
}

}  // namespace keel::gpu::nvidia
