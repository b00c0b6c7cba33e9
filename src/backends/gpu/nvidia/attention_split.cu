// Attention for generated rows. A thread block takes one split of one row's keys, for all the
// query heads that share them, and its warps take turns over the pages. The splits follow from the
// row's position alone, and are merged in order.

#include <algorithm>

#include "backends/gpu/nvidia/flash_tile.h"
#include "backends/gpu/nvidia/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Attention;

constexpr int kWarps = 4;
constexpr int kTileHeads = 16;
// A split is a multiple of this many pages: the least that keeps the splits within their limit.
constexpr int kSplitPages = 16;
constexpr int kMaxSplits = 64;
constexpr int kPrefetchPages = 8;
// Rows in one launch, which bounds the memory for partial results.
constexpr int kSlabRows = 128;

struct alignas(16) Columns4 {
  float at[4];
};

// One head's attention over some of the keys.
template <int kHeadSize>
struct Partial {
  Columns4 sums[kHeadSize / 4];
  float largest;
  float total;
};

struct Merged {
  Columns4 sums;
  float largest;
  float total;
};

template <int kHeadSize>
struct Shape {
  // Two stages of wide heads would not fit a consumer card, nor leave room for a second block.
  static constexpr int kStages = kHeadSize <= 128 ? 2 : 1;
  static constexpr int kStageBytes = 2 * PageCopy<kHeadSize>::kSharedBytes;
  static constexpr int kQueryBytes = kTileHeads * kSharedRowBytes<kHeadSize>;
  static constexpr int kSharedBytes = kQueryBytes + kWarps * kStages * kStageBytes;
};

struct SplitCall {
  Attention::Spec spec;
  Attention::Args args;
  void* partials;  // by row, head and split
  int* counters;
};

// Merges four columns of `count` partial results, of which the first is not empty.
template <int kHeadSize>
__device__ Merged merge(const Partial<kHeadSize>* parts, int count, int quad,
                        float exponent_scale) {
  constexpr int kInFlight = 8;
  Merged merged{{}, -INFINITY, 0};
  for (int first = 0; first < count; first += kInFlight) {
    Merged loaded[kInFlight];
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const Partial<kHeadSize>& part = parts[min(first + i, count - 1)];
      loaded[i] = {part.sums[quad], part.largest, part.total};
    }
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i >= count) break;
      const float largest = fmaxf(merged.largest, loaded[i].largest);
      const float kept = fast_exp2((merged.largest - largest) * exponent_scale);
      const float added = fast_exp2((loaded[i].largest - largest) * exponent_scale);
      KEEL_UNROLL
      for (int j = 0; j < 4; ++j) {
        merged.sums.at[j] = fmaf(loaded[i].sums.at[j], added, merged.sums.at[j] * kept);
      }
      merged.total = fmaf(loaded[i].total, added, merged.total * kept);
      merged.largest = largest;
    }
  }
  return merged;
}

// Runs this warp's pages of [first_page, end_page), and leaves a result for each head and warp in
// `results`, which lies over the stages.
template <class T, int kHeadSize>
__device__ __forceinline__ void attend_pages(const HeadPages& pages, ops::KeyRange keys,
                                             int first_page, int end_page, int heads,
                                             float exponent_scale, Partial<kHeadSize>* results) {
  using S = Shape<kHeadSize>;
  using Copy = PageCopy<kHeadSize>;
  constexpr int kStages = S::kStages;
  const int warp = threadIdx.x / 32;
  const auto stage = [&](unsigned turn) {
    return shared_memory() + S::kQueryBytes + (warp * kStages + turn % kStages) * S::kStageBytes;
  };
  const auto page_of = [&](int turn) { return first_page + turn * kWarps + warp; };
  const auto start = [&](int turn, const Copy& copy) {
    if (page_of(turn) < end_page) {
      copy.start_keys(stage(turn));
      copy.start_values(stage(turn) + Copy::kSharedBytes);
    }
    commit_copies();
  };

  KEEL_UNROLL
  for (int turn = 0; turn < kStages; ++turn) start(turn, Copy(pages, page_of(turn), keys));
  await_copies<kStages>();
  __syncthreads();  // the queries are in
  FlashTile<T, kHeadSize, 1, ops::kPageTokens> tile(exponent_scale);
  for (int turn = 0; page_of(turn) < end_page; ++turn) {
    const Copy next(pages, page_of(turn + kStages), keys);
    await_copies<kStages - 1>();
    __syncwarp();
    tile.score(shared_memory(), stage(turn));
    tile.mask(page_of(turn) * ops::kPageTokens, [&](int) { return keys; });
    tile.absorb(stage(turn) + Copy::kSharedBytes);
    __syncwarp();
    start(turn + kStages, next);
  }

  __syncthreads();
  KEEL_UNROLL
  for (int held = 0; held < 2; ++held) {
    const float total = tile.total(held);
    const int head = held * 8 + threadIdx.x % 32 / 4;
    if (head >= heads) continue;
    Partial<kHeadSize>& result = results[head * kWarps + warp];
    tile.for_sums(held,
                  [&](int column, float& sum) { result.sums[column / 4].at[column % 4] = sum; });
    if (threadIdx.x % 4 == 0) {
      result.largest = tile.largest[held];
      result.total = total;
    }
  }
  __syncthreads();
}

// The grid is tiles of heads, by rows, by splits; a thread block takes further splits in turn.
template <class T, int kHeadSize>
__global__ void __launch_bounds__(kWarps * 32) attend_splits(const SplitCall call) {
  using Part = Partial<kHeadSize>;
  constexpr int kQuads = kHeadSize / 4;
  let_next_kernel_start();
  const Attention::Spec& spec = call.spec;
  const Attention::Args& args = call.args;
  const int row = args.first_row + blockIdx.y;
  const int segment = args.batch.row_segments[row];
  if (segment == ops::kPaddingRow) return await_inputs();

  const ops::PageList list = spec.pages_of(args.batch.segments[segment]);
  const ops::KeyRange keys = spec.keys_of(list, args.batch.positions[row]);
  const int first_page = keys.first / ops::kPageTokens;
  const int end_page = ceil_div(keys.end, ops::kPageTokens);
  const int split_pages = round_up(ceil_div(end_page - first_page, kMaxSplits), kSplitPages);
  const int splits = ceil_div(end_page - first_page, split_pages);
  if (static_cast<int>(blockIdx.z) >= splits) return;

  const int group = spec.heads.query_heads / spec.heads.kv_heads;
  const int kv_head = blockIdx.x % spec.heads.kv_heads;
  const int skipped = blockIdx.x / spec.heads.kv_heads * kTileHeads;
  const int first_head = kv_head * group + skipped;
  const int heads = min(group - skipped, kTileHeads);
  const HeadPages pages(spec.heads, args.cache, args.batch, list, kv_head);
  if (const int page = first_page + blockIdx.z * split_pages + threadIdx.x;
      threadIdx.x < kPrefetchPages && page < end_page) {
    PageCopy<kHeadSize>(pages, page, keys).prefetch_all();
  }
  await_inputs();
  start_queries<kHeadSize>(shared_memory(), args.queries.row<T>(row) + first_head * kHeadSize,
                           kHeadSize, heads, kTileHeads);
  commit_copies();

  auto* by_warp = reinterpret_cast<Part*>(shared_memory() + Shape<kHeadSize>::kQueryBytes);
  Part* by_split = static_cast<Part*>(call.partials) +
                   (blockIdx.y * spec.heads.query_heads + first_head) * kMaxSplits;
  const auto finish = [&](int i, const Merged& merged) {
    T* output = args.output.row<T>(row) + first_head * kHeadSize + 4 * i;
    float gates[4] = {1, 1, 1, 1};
    KEEL_UNROLL
    for (int j = 0; j < 4 && spec.gated; ++j) {
      gates[j] = sigmoid(widen(args.gates.row<T>(row)[first_head * kHeadSize + 4 * i + j]));
    }
    KEEL_UNROLL
    for (int j = 0; j < 4; ++j)
      output[j] = round_to<T>(merged.sums.at[j] / merged.total * gates[j]);
  };
  const float exponent_scale = exponent_scale_of(spec);
  for (int split = blockIdx.z; split < splits; split += gridDim.z) {
    const int page = first_page + split * split_pages;
    attend_pages<T, kHeadSize>(pages, keys, page, min(page + split_pages, end_page), heads,
                               exponent_scale, by_warp);
    for (int i = thread_index(); i < heads * kQuads; i += block_threads()) {
      const Merged merged =
          merge(by_warp + i / kQuads * kWarps, kWarps, i % kQuads, exponent_scale);
      if (splits == 1) {
        finish(i, merged);
        continue;
      }
      Part& part = by_split[i / kQuads * kMaxSplits + split];
      part.sums[i % kQuads] = merged.sums;
      if (i % kQuads == 0) {
        part.largest = merged.largest;
        part.total = merged.total;
      }
    }
    __syncthreads();
  }

  int* counter = call.counters + blockIdx.y * gridDim.x + blockIdx.x;
  if (splits == 1 || !arrives_last(counter, min(splits, static_cast<int>(gridDim.z)))) return;
  for (int i = thread_index(); i < heads * kQuads; i += block_threads()) {
    finish(i, merge(by_split + i / kQuads * kMaxSplits, splits, i % kQuads, exponent_scale));
  }
}

int head_tiles(const ops::HeadShape& heads) {
  return heads.kv_heads * ceil_div(heads.query_heads / heads.kv_heads, kTileHeads);
}

void run(Gpu& gpu, const Attention::Spec& spec, const Attention::Args& args, void* scratch) {
  SplitCall call{spec, args, scratch, gpu.arrival_counters()};
  for (; call.args.first_row < args.batch.rows; call.args.first_row += kSlabRows) {
    Grid grid{.x = head_tiles(spec.heads),
              .y = std::min(args.batch.rows - call.args.first_row, kSlabRows),
              .threads = kWarps * 32};
    // A graph does not know how long its rows will be, so this only aims to fill the card.
    grid.z =
        std::clamp(ceil_div(3 * gpu.features().multiprocessors, grid.x * grid.y), 4, kMaxSplits);
    visit_head_types(spec, [&](auto served, auto size) {
      grid.shared_bytes = Shape<decltype(size)::value>::kSharedBytes;
      launch(gpu, attend_splits<decltype(served), decltype(size)::value>, grid, call);
    });
  }
}

std::size_t scratch_bytes(const Attention::Spec& spec, int max_rows) {
  std::size_t bytes = 0;
  visit_head_types(spec, [&](auto, auto size) { bytes = sizeof(Partial<decltype(size)::value>); });
  return bytes * std::min(max_rows, kSlabRows) * spec.heads.query_heads * kMaxSplits;
}

}  // namespace

ops::Kernel<Attention> split_attention(Gpu& gpu) {
  return {"mma_split", on(gpu, run),
          [&gpu](const Attention::Spec& spec, ops::Lane lane) -> std::string_view {
            if (lane != ops::Lane::decode) return ops::kOtherLane;
            if (head_tiles(spec.heads) * kSlabRows > kArrivalCounters) return "too many heads";
            return attention_objection<Shape>(gpu, spec);
          },
          scratch_bytes};
}

}  // namespace keel::gpu::nvidia
