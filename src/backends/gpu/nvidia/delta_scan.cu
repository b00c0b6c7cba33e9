// The part of chunked Gated DeltaNet that goes from chunk to chunk. A thread block takes one head.
// Every product is transposed, so that each warp keeps 16 values of the state in its accumulators,
// feeds each result to the next multiply from registers, and never needs another warp's.

#include "backends/gpu/nvidia/delta_chunks.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::nvidia {
namespace {

using ops::DeltaRule;

constexpr int kWarps = kDeltaSize / 16;
constexpr int kWarpRows = kChunk / kWarps;  // of the output
constexpr int kSharedBytes = 5 * kChunkTileBytes;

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

template <class T>
__device__ T& cell(std::byte* tile, int row, int column) {
  return reinterpret_cast<T*>(tile + row * kChunkRowBytes)[column];
}

// The gated norm of a warp's rows. A lane takes four values of each.
template <class T>
class Outputs {
 public:
  __device__ Outputs(const DeltaHead<T>& head, int first)
      : head_(head), first_(first + own_row()), rows_(head.segment.rows - first_) {
    KEEL_UNROLL
    for (int row = 0; row < kWarpRows; ++row) {
      gates_[row] = load_four(head.output_gates(first_ + min(row, rows_ - 1)) + own_value());
    }
  }

  // The reads are those of unit queries, which keeps them clear of float16's subnormals.
  __device__ __forceinline__ void write(std::byte* reads, const float (&gains)[4]) const {
    KEEL_UNROLL
    for (int row = 0; row < kWarpRows; ++row) {
      Four<T> values = reinterpret_cast<Four<T>&>(cell<T>(reads, own_row() + row, own_value()));
      float squares = 0;
      for (const T value : values.at) squares = fmaf(widen(value), widen(value), squares);
      const float scale = fast_reciprocal(
          sqrtf(reduce_lanes(squares, 32, Sum()) / kDeltaSize + head_.spec.epsilon * kDeltaSize));
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        values.at[i] =
            round_to<T>(widen(values.at[i]) * scale * gains[i] * silu(widen(gates_[row].at[i])));
      }
      if (row < rows_) store_four(head_.output(first_ + row) + own_value(), values);
    }
  }

  __device__ static int own_value() { return threadIdx.x % 32 * 4; }

 private:
  __device__ static int own_row() { return threadIdx.x / 32 * kWarpRows; }

  const DeltaHead<T>& head_;
  int first_;
  int rows_;
  Four<T> gates_[kWarpRows];
};

// The grid is value heads by segments. Each tile is refilled as soon as its last reader is done,
// so one set of them is enough, which any card with tensor cores has room for.
template <class T>
__global__ void __launch_bounds__(32 * kWarps, 1) scan(const __grid_constant__ ChunkCall<T> call) {
  begin_kernel();
  const DeltaHead<T> head = call.head(blockIdx.y, blockIdx.x);
  std::byte* queries = shared_memory();
  std::byte* keys = queries + kChunkTileBytes;
  std::byte* values = keys + kChunkTileBytes;
  std::byte* squares = values + kChunkTileBytes;
  std::byte* finished = squares + kChunkTileBytes;
  const auto* rows = reinterpret_cast<const ChunkRow<T>*>(squares);
  const auto start_early = [&](int first) {
    if (first < head.segment.rows) call.start_part(queries, head, first, 0);
    if (first < head.segment.rows) call.start_part(values, head, first, 2);
    commit_copies();
  };
  const auto start_late = [&](int first) {
    if (first < head.segment.rows) call.start_part(keys, head, first, 1);
    if (first < head.segment.rows) call.start_chunk_rows(squares, head, first);
    commit_copies();
  };
  start_early(0);
  start_late(0);
  StateSums state;
  for_sums(state, [&](int value, int key, float& sum) { sum = *head.state(key, value); });
  float gains[4];
  for (int i = 0; i < 4; ++i) gains[i] = call.args.weights.gain[Outputs<T>::own_value() + i];

  for (int first = 0; first < head.segment.rows; first += kChunk) {
    const Outputs<T> outputs(head, first);
    await_copies<1>();
    __syncthreads();
    RowSums reads = {};
    multiply<T, false>(reads, state, queries);
    await_copies<0>();
    __syncthreads();
    RowSums errors = {};
    multiply<T, false>(errors, state, keys);
    for_sums(errors, [&](int value, int row, float& sum) {
      sum = fmaf(-rows[row].from_start, sum, widen(cell<T>(values, row, value)));
    });
    __syncthreads();
    start_early(first + kChunk);

    RowSums changes = {};
    multiply<T, true>(changes, errors, squares + offsetof(ChunkRow<T>, solve));
    for_sums(reads, [&](int, int row, float& sum) { sum *= rows[row].from_start; });
    multiply<T, true>(reads, changes, squares + offsetof(ChunkRow<T>, score));
    for_sums(reads, [&](int value, int row, float sum) {
      cell<T>(finished, row, value) = round_to<T>(sum);
    });
    const float decay = rows[min(head.segment.rows - first, kChunk) - 1].from_start;
    for_sums(state, [&](int, int, float& sum) { sum *= decay; });
    for_sums(changes, [&](int, int row, float& sum) { sum *= rows[row].to_end; });
    add_changes<T>(state, changes, keys);
    __syncthreads();
    start_late(first + kChunk);
    outputs.write(finished, gains);
  }

  for_sums(state, [&](int value, int key, float sum) { *head.state(key, value) = sum; });
  for (int i = thread_index(); i < call.spec.kept_columns(); i += block_threads()) head.keep(i);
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
  prepare_chunks(gpu, call);
  launch(gpu, scan<T>,
         {.x = spec.value_heads,
          .y = batch.segment_count - batch.decode_segments,
          .threads = 32 * kWarps,
          .shared_bytes = kSharedBytes},
         call);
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
