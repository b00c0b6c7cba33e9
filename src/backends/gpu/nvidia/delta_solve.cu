// The square matrices of chunked Gated DeltaNet.

#include "backends/gpu/nvidia/delta_chunks.h"

namespace keel::gpu::nvidia {
namespace {

constexpr int kWarpRows = kChunk / (kChunkThreads / 32);

struct alignas(16) SystemRow {
  float at[kChunk + 4];
};

// Thread s makes column s of (I + system)^-1, by forward substitution.
template <class T>
__device__ void invert(const SystemRow* system, float strength, ChunkRow<T>* output, int stride,
                       int rows) {
  float column[kChunk];
  KEEL_UNROLL
  for (int t = 0; t < kChunk; ++t) {
    float sums[4] = {};
    KEEL_UNROLL
    for (int s = 0; s < t; ++s) sums[s % 4] = fmaf(system[t].at[s], column[s], sums[s % 4]);
    column[t] = t == thread_index() ? strength : -((sums[0] + sums[1]) + (sums[2] + sums[3]));
    if (t < rows) output[t * stride].solve[thread_index()] = round_to<T>(column[t]);
  }
}

// A warp's 16 rows of `left` against the keys up to its last row.
template <class T>
__device__ __forceinline__ void multiply_keys(float (&sums)[kChunk / 8][4], const std::byte* left,
                                              const std::byte* keys) {
  const int lane = threadIdx.x % 32;
  const int first = threadIdx.x / 32 * kWarpRows;
  KEEL_UNROLL
  for (int column = 0; column < kDeltaSize; column += 16) {
    const Words4 a =
        load_tiles(left + (first + lane % 16) * kChunkRowBytes + column * 2 + lane / 16 * 16);
    KEEL_UNROLL
    for (int key = 0; key < kChunk; key += 16) {
      if (key <= first) mma_pair<T>(sums + key / 8, a, load_outputs(keys, key, column));
    }
  }
}

// The threads that do not invert store the segment's last inputs in the slot.
template <class T>
__device__ void keep_rows(const DeltaHead<T>& head, int thread) {
  constexpr int kThreads = kChunkThreads - kChunk;
  constexpr int kInFlight = ceil_div(3 * kDeltaSize + 2, kThreads);
  for (int row = head.first_kept(); row < head.segment.rows; ++row) {
    const auto column = [&](int i) { return min(thread + i * kThreads, 3 * kDeltaSize + 1); };
    T values[kInFlight];
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) values[i] = *head.fresh(row, column(i));
    T* kept = head.kept(head.place_of(row));
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) kept[column(i)] = values[i];
  }
}

// The grid is chunks, by value heads, by segments.
template <class T>
__global__ void __launch_bounds__(kChunkThreads) solve(const __grid_constant__ ChunkCall<T> call) {
  __shared__ float log_decays[kChunk];
  __shared__ float summed[kChunk];
  __shared__ float strengths[kChunk];
  begin_kernel();
  const DeltaHead<T> head = call.head(blockIdx.z, blockIdx.y);
  const int first = blockIdx.x * kChunk;
  const int rows = head.segment.rows - first;
  if (rows <= 0) return;

  std::byte* queries = shared_memory();
  std::byte* keys = queries + kChunkTileBytes;
  const int stride_bytes = 2 * call.spec.channels();
  start_tile<2 * kDeltaSize>(queries, call.convolved_at(head, first, 0), stride_bytes, rows);
  start_tile<2 * kDeltaSize>(keys, call.convolved_at(head, first, kDeltaSize), stride_bytes, rows);
  commit_copies();
  const int own = thread_index();
  if (own < kChunk) {
    const auto gate = [&](int which) {
      return widen(*head.fresh(first + own, 3 * kDeltaSize + which));
    };
    const ops::DeltaRule::Weights& weights = call.args.weights;
    strengths[own] = own < rows ? sigmoid(gate(0)) : 0;
    log_decays[own] =
        own < rows ? log_decay(gate(1), weights.rate[head.index], weights.rate_bias[head.index])
                   : 0;
  }
  await_copies<0>();
  __syncthreads();

  ChunkRow<T>* output = call.chunk_row(head, first);
  const int stride = call.spec.value_heads;
  if (own < kChunk) {
    float before = 0;
    float after = 0;
    KEEL_UNROLL
    for (int row = 0; row < kChunk; ++row) {
      before += row <= own ? log_decays[row] : 0;
      after += row <= own ? 0 : log_decays[row];
    }
    summed[own] = before;
    if (own < rows) output[own * stride].from_start = expf(before);
    if (own < rows) output[own * stride].to_end = expf(after);
  }
  float overlaps[kChunk / 8][4] = {};
  float scores[kChunk / 8][4] = {};
  multiply_keys<T>(overlaps, keys, keys);
  multiply_keys<T>(scores, queries, keys);
  __syncthreads();

  auto* system = reinterpret_cast<SystemRow*>(shared_memory());
  KEEL_UNROLL
  for (int i = 0; i < kChunk / 4; ++i) {
    const int t = own / 32 * kWarpRows + own % 32 / 4 + i % 2 * 8;
    const int s = i / 2 * 8 + own % 4 * 2;
    float pair[2];
    KEEL_UNROLL
    for (int j = 0; j < 2; ++j) {
      const float decay = fast_exp2((summed[t] - summed[s + j]) * 1.4426950409F);
      system[t].at[s + j] = strengths[t] * decay * overlaps[i / 2][i % 2 * 2 + j];
      pair[j] = s + j <= t ? decay * scores[i / 2][i % 2 * 2 + j] : 0;
    }
    if (t >= rows) continue;
    *reinterpret_cast<std::uint32_t*>(output[t * stride].score + s) =
        round_pair<T>(pair[0], pair[1]);
  }
  __syncthreads();
  if (own < kChunk) {
    invert(system, strengths[own], output, stride, rows);
  } else if (first == 0) {
    keep_rows(head, own - kChunk);
  }
}

}  // namespace

template <class T>
void solve_chunks(Gpu& gpu, const ChunkCall<T>& call) {
  Grid grid = call.over_chunks(call.spec.value_heads);
  grid.shared_bytes = 2 * kChunkTileBytes;
  launch(gpu, solve<T>, grid, call);
}

template void solve_chunks(Gpu&, const ChunkCall<F16>&);
template void solve_chunks(Gpu&, const ChunkCall<BF16>&);

}  // namespace keel::gpu::nvidia
