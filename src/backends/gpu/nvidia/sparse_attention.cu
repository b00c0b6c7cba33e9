// Sparse attention on the tensor cores. A prompt's row is one thread block for each tile of heads.
// A generated row's keys are split among several, by their number alone, and merged in order.

#include <algorithm>

#include "backends/gpu/nvidia/sparse_tile.h"
#include "backends/gpu/sparse/attention_end.h"
#include "backends/gpu/sparse/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::SparseAttention;
using Entry = SparseAttention::Reads::Entry;

constexpr int kSparseThreads = 32 * kSparseWarps;
constexpr int kMostSparseSplits = 24;
constexpr int kLeastSplitKeys = 2 * kSparseKeys;
// Keys are located so many at a time, since that takes three loads in a row.
constexpr int kLocatedKeys = 512;
// In a launch of generated rows, which bounds the memory for their parts.
constexpr int kSparseSlabRows = 32;

struct SparseCall {
  SparseAttention::Spec spec;
  SparseAttention::Args args;
  float* parts;  // null for prompt rows

  // A head's sums, and then its largest score and its total.
  __device__ float* part(int head, int split) const {
    return parts +
           ((std::ptrdiff_t{blockIdx.x} * spec.query_heads + head) * kMostSparseSplits + split) *
               (spec.key.size + 2);
  }

  __device__ int split_keys(int count) const {
    if (parts == nullptr) return count;
    return max(round_up(ceil_div(count, kMostSparseSplits), kSparseKeys), kLeastSplitKeys);
  }
};

template <class T, int kSize, bool kOwnValues>
struct SparseMemory {
  using Tile = SparseTile<T, kSize / kSparseWarps>;

  typename Tile::Stage stages[kSparseWarps][2][kOwnValues ? 2 : 1];
  ScoreParts scores[2];
  Entry entries[kLocatedKeys];

  // The whole block calls this, for the first `count` entries.
  __device__ __forceinline__ void add(const SparseAttention::Spec& spec, int count, Tile& tile) {
    auto& own = stages[thread_index() / 32];
    const auto fetch = [&](int first) {
      KEEL_UNROLL
      for (int kind = 0; kind < (kOwnValues ? 2 : 1); ++kind) {
        own[first / kSparseKeys % 2][kind].fetch(spec.key, entries[0].key, [&](int key) {
          return first + key >= count ? nullptr
                 : kind == 0          ? entries[first + key].key
                                      : entries[first + key].value;
        });
      }
    };
    KEEL_NO_UNROLL
    for (int first = -kSparseKeys; first < count; first += kSparseKeys) {
      __syncwarp();
      if (first + kSparseKeys < count) fetch(first + kSparseKeys);
      commit_copies();
      if (first < 0) continue;
      await_copies<1>();
      __syncwarp();
      const int turn = first / kSparseKeys % 2;
      tile.add(own[turn][0], own[turn][kOwnValues ? 1 : 0], count - first, spec.scale,
               scores[turn]);
    }
  }
};

// The grid is rows, by tiles of heads, by splits.
template <class T, int kSize, bool kOwnValues>
__global__ void __launch_bounds__(kSparseThreads)
    attend_sparse_tile(const __grid_constant__ SparseCall call) {
  using Memory = SparseMemory<T, kSize, kOwnValues>;
  auto& memory = *reinterpret_cast<Memory*>(shared_memory());
  let_next_kernel_start();
  const SparseAttention::Spec& spec = call.spec;
  const SparseAttention::Args& args = call.args;
  const int row = args.first_row + blockIdx.x;
  if (args.batch.row_segments[row] == ops::kPaddingRow) return await_inputs();
  const int kv_head = blockIdx.y % spec.kv_heads;
  const int skipped = blockIdx.y / spec.kv_heads * kSparseHeads;
  const int first_head = kv_head * spec.group() + skipped;
  const int heads = min(spec.group() - skipped, kSparseHeads);
  const SparseAttention::Reads reads(spec, args, row, kv_head);
  const int begin = blockIdx.z * call.split_keys(reads.count());
  const int end = min(begin + call.split_keys(reads.count()), reads.count());
  if (begin >= end) return;
  await_inputs();

  typename Memory::Tile tile(args.queries.row<T>(row) + first_head * spec.query_stride(),
                             spec.query_stride(), heads);
  for (int first = begin; first < end; first += kLocatedKeys) {
    const int count = min(end - first, kLocatedKeys);
    __syncthreads();
    for (int i = thread_index(); i < count; i += kSparseThreads)
      memory.entries[i] = reads[first + i];
    __syncthreads();
    memory.add(spec, count, tile);
  }
  tile.end();

  KEEL_UNROLL
  for (int i = 0; i < kSize / kSparseWarps / 4; ++i) {
    const int own = thread_index() % 32 / 4 + i % 2 * 8;
    const int column =
        thread_index() / 32 * (kSize / kSparseWarps) + i / 2 * 8 + thread_index() % 4 * 2;
    const float* pair = tile.sums[i / 2] + i % 2 * 2;
    if (own >= heads) continue;
    if (call.parts == nullptr) {
      finish_pair(spec, args, row, first_head + own, column, tile.largest[i % 2],
                  tile.totals[i % 2], pair[0], pair[1]);
      continue;
    }
    auto* part = reinterpret_cast<Run<float, 2>*>(call.part(first_head + own, blockIdx.z));
    part[column / 2] = {{pair[0], pair[1]}};
    if (column == 0) part[kSize / 2] = {{tile.largest[i % 2], tile.totals[i % 2]}};
  }
}

// The grid is rows by heads, and a thread takes two columns.
__global__ void __launch_bounds__(256)
    merge_sparse_splits(const __grid_constant__ SparseCall call) {
  using Two = Run<float, 2>;
  let_next_kernel_start();
  const int row = call.args.first_row + blockIdx.x;
  if (call.args.batch.row_segments[row] == ops::kPaddingRow) return await_inputs();
  const int count = SparseAttention::Reads(call.spec, call.args, row, 0).count();
  const int splits = ceil_div(count, call.split_keys(count));
  await_inputs();
  Two sums[kMostSparseSplits];
  Two softmaxes[kMostSparseSplits];
  KEEL_UNROLL
  for (int split = 0; split < kMostSparseSplits; ++split) {
    const auto* part = reinterpret_cast<const Two*>(call.part(blockIdx.y, split));
    sums[split] = split < splits ? part[thread_index()] : Two{};
    softmaxes[split] = split < splits ? part[call.spec.key.size / 2] : Two{{-INFINITY, 0}};
  }
  float largest = -INFINITY;
  for (const Two& softmax : softmaxes) largest = fmaxf(largest, softmax.at[0]);
  float merged[3] = {};
  KEEL_UNROLL
  for (int split = 0; split < kMostSparseSplits; ++split) {
    const float share = expf(softmaxes[split].at[0] - largest);
    merged[0] = fmaf(share, softmaxes[split].at[1], merged[0]);
    merged[1] = fmaf(share, sums[split].at[0], merged[1]);
    merged[2] = fmaf(share, sums[split].at[1], merged[2]);
  }
  finish_pair(call.spec, call.args, row, blockIdx.y, 2 * thread_index(), largest, merged[0],
              merged[1], merged[2]);
}

template <class T, int kSize, bool kOwnValues>
void launch_sparse_tiles(Gpu& gpu, const SparseCall& call, int rows) {
  static_assert(sizeof(SparseMemory<T, kSize, kOwnValues>) <= 99 * 1024,
                "what Ampere's smaller cards have");
  launch(gpu, attend_sparse_tile<T, kSize, kOwnValues>,
         {.x = rows,
          .y = call.spec.kv_heads * ceil_div(call.spec.group(), kSparseHeads),
          .z = call.parts != nullptr ? kMostSparseSplits : 1,
          .threads = kSparseThreads,
          .shared_bytes = sizeof(SparseMemory<T, kSize, kOwnValues>)},
         call);
}

void attend_tiles(Gpu& gpu, const SparseCall& call, int rows) {
  const auto with = [&]<class T>(T) {
    (call.spec.window > 0 ? launch_sparse_tiles<T, 512, false>
                          : launch_sparse_tiles<T, 256, true>)(gpu, call, rows);
  };
  call.spec.served == DType::f16 ? with(F16{}) : with(BF16{});
}

void run_prompt(Gpu& gpu, const SparseAttention::Spec& spec, const SparseAttention::Args& args,
                void*) {
  attend_tiles(gpu, {spec, args, nullptr}, args.batch.rows - args.first_row);
}

void run_splits(Gpu& gpu, const SparseAttention::Spec& spec, const SparseAttention::Args& args,
                void* scratch) {
  SparseCall call{spec, args, static_cast<float*>(scratch)};
  for (; call.args.first_row < args.batch.rows; call.args.first_row += kSparseSlabRows) {
    const int rows = std::min(kSparseSlabRows, args.batch.rows - call.args.first_row);
    attend_tiles(gpu, call, rows);
    launch(gpu, merge_sparse_splits,
           {.x = rows, .y = spec.query_heads, .threads = spec.key.size / 2}, call);
  }
}

std::size_t parts_bytes(const SparseAttention::Spec& spec, int max_rows) {
  return sizeof(float) * std::min(max_rows, kSparseSlabRows) * spec.query_heads *
         kMostSparseSplits * (spec.key.size + 2);
}

auto sparse_objection(const Gpu& gpu, ops::Lane own) {
  return [&gpu, own](const SparseAttention::Spec& spec, ops::Lane lane) -> std::string_view {
    if (lane != own) return ops::kOtherLane;
    if (!gpu.features().tensor_cores) return "no tensor cores";
    if (spec.served == DType::f32 || spec.key.dtype != spec.served) return "needs one 16-bit dtype";
    return spec.key.size != (spec.window > 0 ? 512 : 256)
               ? "takes heads of 512 with a window, and of 256 without"
               : "";
  };
}

}  // namespace

void add_sparse_attention(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<SparseAttention>(
      {"mma", on(gpu, run_prompt), sparse_objection(gpu, ops::Lane::prompt)});
  kernels.add<SparseAttention>(
      {"mma_split", on(gpu, run_splits), sparse_objection(gpu, ops::Lane::decode), parts_bytes});
}

}  // namespace keel::gpu::nvidia
