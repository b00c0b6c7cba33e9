// Attention for generated rows. A row's keys are cut into splits that follow from its position
// and the heads' shape alone. Resident thread blocks take the splits of all rows, each for the
// query heads that share its keys, and a second kernel merges a row's splits in order.
//
// A tile is four pages. Each warp scores one of them, and then sums all four for its own columns.

#include <algorithm>
#include <functional>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/merge_splits.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Attention;

constexpr int kThreads = 32 * kTilePages;
constexpr int kFewRows = 8;

static_assert(kThreads == kAttentionSlabRows);

template <int kHeadSize>
struct Shape {
  static constexpr int kStages = kHeadSize <= 128 ? 2 : 1;
  static constexpr int kResident = kHeadSize <= 64 ? 4 : 2;  // on a multiprocessor
  static constexpr int kPageBytes = kSharedPageBytes<kHeadSize>;
  // Queries, keys and values.
  static constexpr int kQueryBytes = kTileHeads * kSharedRowBytes<kHeadSize>;
  static constexpr int kStageBytes = kQueryBytes + 2 * kTilePages * kPageBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
};

// The padding spreads the heads over the banks.
struct alignas(8) TileScores {
  float at[kTileHeads][kTileKeys + 8];
};

// This warp's page against all heads. Keys are the multiply's rows, which halves its work.
template <class T, int kHeadSize>
__device__ __forceinline__ void score_page(const std::byte* stage, const SplitCursor& at,
                                           TileScores& scores) {
  using S = Shape<kHeadSize>;
  const unsigned warp = threadIdx.x / 32;
  const unsigned lane = threadIdx.x % 32;
  const std::byte* queries = stage + lane % 8 * kSharedRowBytes<kHeadSize> + lane / 8 * 16;
  const std::byte* keys = stage + S::kQueryBytes + warp * S::kPageBytes +
                          lane % 16 * kSharedRowBytes<kHeadSize> + lane / 16 * 16;
  float sums[2][4] = {};
  KEEL_UNROLL
  for (int column = 0; column < kHeadSize; column += 32) {
    const Words4 query =
        load_tiles(queries + (column + 16 < kHeadSize || lane < 16 ? 2 * column : 0));
    mma<T>(sums[0], load_tiles(keys + 2 * column), query.at[0], query.at[1]);
    if (column + 16 == kHeadSize) break;
    mma<T>(sums[1], load_tiles(keys + 2 * column + 32), query.at[2], query.at[3]);
  }
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int key = static_cast<int>(warp * ops::kPageTokens + i / 2 * 8 + lane / 4);
    const int position = at.page() * ops::kPageTokens + key;
    const bool seen = position >= at.keys().first && position < at.keys().end;
    scores.at[lane % 4 * 2 + i % 2][key] = seen ? sums[0][i] + sums[1][i] : -INFINITY;
  }
}

// A warp's online softmax of one split. Four lanes hold a head, for every fourth run of 16 columns.
template <class T, int kHeadSize>
class SplitSums {
 public:
  // A tile always has a key that the row sees.
  __device__ __forceinline__ void absorb(const std::byte* stage, const TileScores& scores,
                                         float exponent_scale) {
    using S = Shape<kHeadSize>;
    const unsigned lane = threadIdx.x % 32;
    Run<float, 2> pairs[kTileKeys / 8];
    float peak = largest_;
    KEEL_UNROLL
    for (int i = 0; i < kTileKeys / 8; ++i) {
      pairs[i] = load_run<2>(&scores.at[lane / 4][i * 8 + lane % 4 * 2]);
      peak = fmaxf(peak, fmaxf(pairs[i].at[0], pairs[i].at[1]));
    }
    peak = reduce_lanes(peak, 4, Max());
    const float shrink = fast_exp2((largest_ - peak) * exponent_scale);
    largest_ = peak;
    total_ *= shrink;
    for (auto& tile : sums_) {
      tile[0] *= shrink;
      tile[1] *= shrink;
    }

    const std::byte* values = stage + S::kQueryBytes + kTilePages * S::kPageBytes +
                              lane % 16 * kSharedRowBytes<kHeadSize> + lane / 16 * 16;
    KEEL_UNROLL
    for (int page = 0; page < kTilePages; ++page) {
      Words4 weights{};
      KEEL_UNROLL
      for (int half = 0; half < 2; ++half) {
        float(&pair)[2] = pairs[2 * page + half].at;
        for (float& value : pair) value = fast_exp2((value - peak) * exponent_scale);
        total_ += pair[0] + pair[1];
        weights.at[2 * half] = round_pair<T>(pair[0], pair[1]);
      }
      KEEL_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        if (!is_real(run)) break;
        const Words4 both =
            load_tiles_transposed(values + page * S::kPageBytes + 2 * column_of(run));
        mma<T>(sums_[2 * run], weights, both.at[0], both.at[1]);
        mma<T>(sums_[2 * run + 1], weights, both.at[2], both.at[3]);
      }
    }
  }

  // `first` is that of the tile's first head.
  __device__ __forceinline__ void store(Partial<kHeadSize>* first, int heads) const {
    const float total = reduce_lanes(total_, 4, Sum());
    const int head = threadIdx.x % 32 / 4;
    if (head >= heads) return;
    Partial<kHeadSize>& result = first[head * kMaxSplits];
    KEEL_UNROLL
    for (int i = 0; i < 2 * kRuns; ++i) {
      if (!is_real(i / 2)) break;
      store_run(result.sums + column_of(i / 2) + i % 2 * 8 + threadIdx.x % 4 * 2,
                Run<float, 2>{{sums_[i][0], sums_[i][1]}});
    }
    if (thread_index() == 4 * head) result.softmax = {largest_, total};
  }

 private:
  static constexpr int kRuns = ceil_div(kHeadSize, 16 * kTilePages);

  __device__ static int column_of(int run) { return (run * kTilePages + thread_index() / 32) * 16; }
  __device__ static bool is_real(int run) {
    return kHeadSize % (16 * kTilePages) == 0 || column_of(run) < kHeadSize;
  }

  float sums_[2 * kRuns][4] = {};
  float largest_ = -INFINITY;
  float total_ = 0;  // this lane's share
};

// Runs ahead of the sums. A page's number is asked for a tile early, and before that tile's copies,
// behind which it would queue.
template <class T, int kHeadSize, ops::CacheCodes kCodes>
class TileFetcher {
 public:
  __device__ TileFetcher(const SplitsCall& call, const SplitCursor& at)
      : call_(call), at_(at), page_(own_page(at)) {}

  // Starts moving this warp's pages of the first two tiles to the L2 cache.
  __device__ void prefetch_first() const {
    SplitCursor next = at_;
    next.advance();
    const PageId second = own_page(next);
    prefetch_page(page_, at_.kv_head());
    prefetch_page(second, next.kv_head());
  }

  __device__ __forceinline__ void start(std::byte* stage) {
    using S = Shape<kHeadSize>;
    if (!at_.is_done()) {
      const Copy copy(page_ == PageId::none ? call_.args.cache.base : keys_in(page_, at_.kv_head()),
                      at_.page() + thread_index() / 32, at_.keys());
      const T* queries = call_.args.queries.row<T>(call_.args.first_row + at_.row()) +
                         at_.first_head() * kHeadSize;
      const int heads = at_.heads();
      // Asking for a whole page at once suits a busy memory better than the copies' small pieces.
      if (!Copy::kCoded && call_.rows > kFewRows) prefetch_page(page_, at_.kv_head());
      at_.advance();
      page_ = own_page(at_);
      if (!at_.is_done()) queue_.claim_after(call_, at_.turn());
      start_queries<kHeadSize>(stage, queries, kHeadSize, heads, kTileHeads);
      std::byte* keys = stage + S::kQueryBytes + threadIdx.x / 32 * S::kPageBytes;
      copy.start_keys(keys);
      copy.start_values(keys + kTilePages * S::kPageBytes);
      // Codes are waited for, so they are asked for a tile earlier.
      if (Copy::kCoded) prefetch_page(page_, at_.kv_head());
    }
    commit_copies();
  }

  __device__ void publish_claim() { queue_.publish(); }

 private:
  using Copy = PageCopy<T, kHeadSize, kCodes>;

  __device__ void prefetch_page(PageId page, int kv_head) const {
    if (page != PageId::none && threadIdx.x % 32 == 0) {
      prefetch(keys_in(page, kv_head), Copy::kHeadBytes);
    }
  }

  __device__ PageId own_page(const SplitCursor& at) const {
    const int page = at.page() + thread_index() / 32;
    if (at.is_done() || page * ops::kPageTokens >= at.keys().end) return PageId::none;
    return call_.args.batch.pages[at.first_entry() + page];
  }

  __device__ const std::byte* keys_in(PageId page, int kv_head) const {
    return call_.args.cache.page<std::byte>(page) + kv_head * Copy::kHeadBytes;
  }

  const SplitsCall& call_;
  SplitCursor at_;
  PageId page_;
  ItemQueue queue_;
};

template <class T, int kHeadSize, ops::CacheCodes kCodes>
__global__ void __launch_bounds__(kThreads, Shape<kHeadSize>::kResident)
    attend_splits(const __grid_constant__ SplitsCall call) {
  using S = Shape<kHeadSize>;
  __shared__ SlabSplits rows;
  __shared__ TileScores scores;
  let_next_kernel_start();
  rows.fill(call);
  SplitCursor at(call, rows);
  if (at.is_done()) return blockIdx.x == 0 ? await_inputs() : void();
  TileFetcher<T, kHeadSize, kCodes> fetcher(call, at);
  fetcher.prefetch_first();
  await_inputs();

  KEEL_NO_UNROLL
  for (int i = 0; i < S::kStages; ++i) fetcher.start(shared_memory() + i * S::kStageBytes);
  SplitSums<T, kHeadSize> sums;
  for (unsigned turn = 0; !at.is_done(); ++turn, at.advance()) {
    std::byte* stage = shared_memory() + turn % S::kStages * S::kStageBytes;
    await_copies<S::kStages - 1>();
    __syncthreads();
    score_page<T, kHeadSize>(stage, at, scores);
    __syncthreads();
    sums.absorb(stage, scores, exponent_scale_of(call.spec));
    fetcher.publish_claim();
    __syncthreads();
    fetcher.start(stage);
    if (!at.ends_split()) continue;
    sums.store(call.partials_of<kHeadSize>(at.row(), at.first_head()) + at.split(), at.heads());
    sums = {};
  }
}

void run(Gpu& gpu, int* claims, const Attention::Spec& spec, const Attention::Args& args,
         void* scratch) {
  // With few heads, only short splits give one row enough thread blocks.
  SplitsCall call{spec, args, 0, scratch, std::clamp(head_tiles(spec.heads) / 2, 1, 4), claims};
  for (; call.args.first_row < args.batch.rows; call.args.first_row += kAttentionSlabRows) {
    call.rows = std::min(args.batch.rows - call.args.first_row, kAttentionSlabRows);
    visit_cache_types(spec, [&](auto served, auto size, auto codes) {
      constexpr int kHeadSize = decltype(size)::value;
      launch(gpu, attend_splits<decltype(served), kHeadSize, decltype(codes)::value>,
             {.x = std::min(Shape<kHeadSize>::kResident * gpu.features().multiprocessors,
                            call.rows * head_tiles(spec.heads) * kMaxSplits),
              .threads = kThreads,
              .shared_bytes = Shape<kHeadSize>::kSharedBytes},
             call);
      launch_merge<decltype(served), kHeadSize>(gpu, call);
    });
  }
}

std::size_t scratch_bytes(const Attention::Spec& spec, int max_rows) {
  std::size_t bytes = 0;
  visit_head_types(spec, [&](auto, auto size) { bytes = sizeof(Partial<decltype(size)::value>); });
  return bytes * std::min(max_rows, kAttentionSlabRows) * spec.heads.query_heads * kMaxSplits;
}

}  // namespace

ops::Kernel<Attention> split_attention(Gpu& gpu, void* mailbox) {
  return {"mma_split", std::bind_front(run, std::ref(gpu), static_cast<int*>(mailbox)),
          [&gpu](const Attention::Spec& spec, ops::Lane lane) {
            if (lane != ops::Lane::decode) return ops::kOtherLane;
            return attention_objection<Shape>(gpu, spec);
          },
          scratch_bytes};
}

}  // namespace keel::gpu::nvidia
