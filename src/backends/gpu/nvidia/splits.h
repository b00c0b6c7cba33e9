#pragma once

#include "backends/gpu/nvidia/flash_tile.h"
#include "backends/gpu/tile/runs.h"

// How attention for generated rows is cut up, and dealt to thread blocks.
namespace keel::gpu::nvidia {

inline constexpr int kTilePages = 4;
inline constexpr int kTileKeys = kTilePages * ops::kPageTokens;
inline constexpr int kTileHeads = 8;
// Splits grow where there would be more than this many.
inline constexpr int kMaxSplits = 64;
// Rows in one launch, which bounds the memory for partial results.
inline constexpr int kAttentionSlabRows = 128;

struct alignas(8) Softmax {
  float largest;
  float total;
};

// One head's attention over one split.
template <int kHeadSize>
struct alignas(16) Partial {
  float sums[kHeadSize];
  Softmax softmax;
};

struct SplitsCall {
  ops::Attention::Spec spec;
  ops::Attention::Args args;
  int rows;         // from args.first_row
  void* partials;   // by row, head and split
  int least_tiles;  // in a split
  int* claims;      // counts the items that ItemQueue gives out; -1 between launches

  template <int kHeadSize>
  __device__ Partial<kHeadSize>* partials_of(int row, int head) const {
    return static_cast<Partial<kHeadSize>*>(partials) +
           (row * spec.heads.query_heads + head) * kMaxSplits;
  }
};

KEEL_HOST_DEVICE inline int head_tiles(const ops::HeadShape& heads) {
  return heads.kv_heads * ceil_div(heads.query_heads / heads.kv_heads, kTileHeads);
}

struct RowSplits {
  int first_key;
  int end_key;
  int first_entry;  // of its pages, in the batch
  std::int16_t tiles_each;
  std::int16_t count;  // 0 for a padding row

  RowSplits() = default;
  __device__ RowSplits(const SplitsCall& call, int index) : RowSplits{} {
    const ops::Batch& batch = call.args.batch;
    const int segment = batch.row_segments[call.args.first_row + index];
    const int position = batch.positions[call.args.first_row + index];
    if (segment == ops::kPaddingRow) return;
    const ops::PageList list = call.spec.pages_of(batch.segments[segment]);
    const ops::KeyRange keys = call.spec.keys_of(list, position);
    const int tiles =
        ceil_div(keys.end - keys.first / ops::kPageTokens * ops::kPageTokens, kTileKeys);
    first_key = keys.first;
    end_key = keys.end;
    first_entry = list.first;
    tiles_each = static_cast<std::int16_t>(max(ceil_div(tiles, kMaxSplits), call.least_tiles));
    count = static_cast<std::int16_t>(ceil_div(tiles, int{tiles_each}));
  }
};

// All rows of a launch, in shared memory.
struct SlabSplits {
  RowSplits rows[kAttentionSlabRows];
  int before[kAttentionSlabRows + 1];  // the splits of earlier rows

  // The whole block calls this, with a thread for each row.
  __device__ void fill(const SplitsCall& call) {
    const int own = thread_index();
    if (own < call.rows) rows[own] = RowSplits(call, own);
    __syncthreads();
    int sum = 0;
    for (int row = 0; row < min(own + 1, call.rows); ++row) sum += rows[row].count;
    before[own + 1] = sum;
    if (own == 0) before[0] = 0;
    __syncthreads();
  }

  __device__ int total() const { return before[kAttentionSlabRows]; }

  __device__ int row_of(int split, int count) const {
    int row = 0;
    for (; count > 1; count -= count / 2) {
      if (before[row + count / 2] <= split) row += count / 2;
    }
    return row;
  }
};

// A thread block's items. The first are dealt in turn. It claims the others as it goes, since
// multiprocessors differ in how much of the memory's speed they get.
class ItemQueue {
 public:
  __device__ static int at(int turn) {
    return turn < kDealt ? static_cast<int>(blockIdx.x + turn * gridDim.x) : slot(turn);
  }

  // Starts to claim the item after `turn`, unless it has been.
  __device__ void claim_after(const SplitsCall& call, int turn) {
    if (turn < last_turn_) return;
    ++last_turn_;
    if (thread_index() == 0) claim_ = atomicAdd(call.claims, 1);
    pending_ = true;
  }

  // A barrier must follow before the item is read.
  __device__ void publish() {
    if (pending_ && thread_index() == 0) slot(last_turn_) = kDealt * gridDim.x + claim_ + 1;
    pending_ = false;
  }

 private:
  static constexpr int kDealt = 4;  // more than a thread block opens before its first barrier

  __device__ static int& slot(int turn) {
    __shared__ int items[8];
    return items[turn % 8];
  }

  int last_turn_ = kDealt - 1;
  int claim_ = 0;
  bool pending_ = false;
};

// Walks a thread block's tiles. Items are counted by row, split and tile of heads, so neighbouring
// thread blocks read the same pages.
class SplitCursor {
 public:
  __device__ SplitCursor(const SplitsCall& call, const SlabSplits& slab)
      : call_(call), slab_(slab), head_tiles_(head_tiles(call.spec.heads)) {
    open_item();
  }

  __device__ bool is_done() const { return row_ == call_.rows; }
  __device__ bool ends_split() const {
    return tiles_left_ == 1 || (page_ + kTilePages) * ops::kPageTokens >= keys_.end;
  }

  __device__ void advance() {
    if (ends_split()) return open_item();
    page_ += kTilePages;
    --tiles_left_;
  }

  __device__ int turn() const { return turn_; }
  __device__ int row() const { return row_; }
  __device__ int split() const { return split_; }
  __device__ int page() const { return page_; }
  __device__ ops::KeyRange keys() const { return keys_; }
  __device__ int first_entry() const { return slab_.rows[row_].first_entry; }
  __device__ int kv_head() const { return kv_head_; }
  __device__ int first_head() const { return first_head_; }
  __device__ int heads() const { return heads_; }

 private:
  __device__ void open_item() {
    const int item = ItemQueue::at(++turn_);
    const int split = item / head_tiles_;
    row_ = split < slab_.total() ? slab_.row_of(split, call_.rows) : call_.rows;
    if (is_done()) return;
    const RowSplits& row = slab_.rows[row_];
    const ops::HeadShape& shape = call_.spec.heads;
    const int group = shape.query_heads / shape.kv_heads;
    split_ = split - slab_.before[row_];
    const int tile = item - split * head_tiles_;
    const int skipped = tile / shape.kv_heads * kTileHeads;
    kv_head_ = tile % shape.kv_heads;
    first_head_ = kv_head_ * group + skipped;
    heads_ = min(group - skipped, kTileHeads);
    keys_ = {row.first_key, row.end_key};
    tiles_left_ = row.tiles_each;
    page_ = row.first_key / ops::kPageTokens + split_ * tiles_left_ * kTilePages;
  }

  const SplitsCall& call_;
  const SlabSplits& slab_;
  int head_tiles_;
  int row_ = 0;
  int turn_ = -1;
  int split_ = 0;
  int page_ = 0;
  int tiles_left_ = 0;
  int kv_head_ = 0;
  int first_head_ = 0;
  int heads_ = 0;
  ops::KeyRange keys_{};
};

}  // namespace keel::gpu::nvidia
