#include <algorithm>

#include "backends/gpu/sparse/block_scores.h"
#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/ranking.h"
#include "backends/gpu/tile/values.h"
#include "base/units.h"

namespace keel::gpu {
namespace {

using ops::PickBlocks;

constexpr int kScoreThreads = 256;
constexpr int kBlockLanes = 8;
constexpr int kDigits = 256;
constexpr int kPickThreads = 512;

// A team of lanes takes a block.
template <class Key>
__global__ void __launch_bounds__(kScoreThreads) score_blocks(const BlockScores call) {
  constexpr int kTeams = kScoreThreads / kBlockLanes;
  begin_kernel();
  const PickBlocks::Spec& spec = call.spec;
  const PickBlocks::Args& args = call.args;
  const int row = call.first_row + blockIdx.x;
  const int count = spec.candidates(args.batch, row);
  for (int first = blockIdx.y * kTeams; first < count; first += gridDim.y * kTeams) {
    const int block = min(first + thread_index() / kBlockLanes, count - 1);
    const auto* key = reinterpret_cast<const Key*>(
        args.summaries.at(args.batch, args.batch.segments[args.batch.row_segments[row]], block));
    float score = 0;
    for (int head = 0; head < spec.heads; ++head) {
      float dot = 0;
      for (int i = thread_index() % kBlockLanes; i < spec.key.size; i += kBlockLanes)
        dot = fmaf(load_value(args.queries, row, head * spec.key.size + i), widen(key[i]), dot);
      dot = reduce_lanes(dot, kBlockLanes, Sum());
      score =
          fmaf(spec.weighted ? args.weights.row<float>(row)[head] : 1, dot < 0 ? 0 : dot, score);
    }
    if (thread_index() % kBlockLanes == 0) call.of(blockIdx.x)[block] = score;
  }
}

// The sum of the values of the threads before this one.
__device__ __forceinline__ int sum_before(int value) {
  __shared__ int wave_sums[32];
  int before = 0;
  for (int mask = 1; mask < wave_size(); mask *= 2) {
    const int other = shuffle_xor(value, mask);
    before += (lane_index() & mask) != 0 ? other : 0;
    value += other;
  }
  __syncthreads();
  if (lane_index() == 0) wave_sums[wave_index()] = value;
  __syncthreads();
  for (int wave = 0; wave < wave_index(); ++wave) before += wave_sums[wave];
  return before;
}

struct Threshold {
  std::uint32_t key;  // of the worst score that is picked
  int ties;           // how many with that key are
};

// A byte at a time, from the top.
__device__ __forceinline__ Threshold find_threshold(const float* scores, int count, int top) {
  __shared__ int counts[kDigits];
  __shared__ Threshold found;
  Threshold own{0, top};
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (thread_index() < kDigits) counts[thread_index()] = 0;
    __syncthreads();
    for_each_loaded<8>(scores, count, [&](int, float score) {
      const std::uint32_t digit = (sort_key(score) ^ own.key) >> shift;
      if (digit < kDigits) atomicAdd(&counts[digit], 1);
    });
    __syncthreads();
    const int digit = kDigits - 1 - thread_index();
    const int here = digit >= 0 ? counts[digit] : 0;
    const int above = sum_before(here);
    if (above < own.ties && above + here >= own.ties)
      found = {own.key | static_cast<std::uint32_t>(digit) << shift, own.ties - above};
    __syncthreads();
    own = found;
  }
  return own;
}

// Each thread then lists the picks among its own run of blocks.
__global__ void __launch_bounds__(kPickThreads) pick_best(const BlockScores call) {
  begin_kernel();
  const int row = call.first_row + blockIdx.x;
  const int count = call.spec.candidates(call.args.batch, row);
  if (count == 0) return;
  const float* scores = call.of(blockIdx.x);
  const auto [threshold, ties] = find_threshold(scores, count, call.spec.top);
  const int first = thread_index() * ceil_div(count, kPickThreads);
  const int end = min(first + ceil_div(count, kPickThreads), count);
  int better = 0;
  int equal = 0;
  for (int block = first; block < end; ++block) {
    better += sort_key(scores[block]) > threshold ? 1 : 0;
    equal += sort_key(scores[block]) == threshold ? 1 : 0;
  }
  equal = sum_before(equal);
  std::int32_t* pick =
      call.args.picks + std::ptrdiff_t{row} * call.spec.top + sum_before(better) + min(equal, ties);
  for (int block = first; block < end; ++block) {
    const std::uint32_t key = sort_key(scores[block]);
    if (key > threshold || (key == threshold && equal++ < ties)) *pick++ = block;
  }
}

int slab_rows(const PickBlocks::Spec& spec, int rows) {
  const std::size_t row_bytes = sizeof(float) * std::max(spec.most_blocks(), 1);
  return static_cast<int>(std::clamp<std::size_t>(256 * kMiB / row_bytes, 1, rows));
}

void score_portably(Gpu& gpu, const BlockScores& call) {
  visit(call.spec.key.dtype, [&]<class Key>(Key) {
    launch(gpu, score_blocks<Key>, call.grid(gpu, kScoreThreads, kScoreThreads / kBlockLanes),
           call);
  });
}

}  // namespace

Grid BlockScores::grid(const Gpu& gpu, int threads, int blocks_each) const {
  const int parts = std::min(ceil_div(2 * gpu.features().multiprocessors, rows),
                             ceil_div(spec.most_blocks(), blocks_each));
  return {.x = rows, .y = parts, .threads = threads};
}

ops::Kernel<PickBlocks> pick_blocks_by(Gpu& gpu, std::string name,
                                       void (*score)(Gpu&, const BlockScores&)) {
  return {
      .name = std::move(name),
      .run =
          [&gpu, score](const PickBlocks::Spec& spec, const PickBlocks::Args& args, void* scratch) {
            const int room = slab_rows(spec, args.batch.rows);
            for (int first = 0; first < args.batch.rows && spec.most_blocks() > spec.top;
                 first += room) {
              const BlockScores call{spec, args, first, std::min(room, args.batch.rows - first),
                                     static_cast<float*>(scratch)};
              score(gpu, call);
              launch(gpu, pick_best, {.x = call.rows, .threads = kPickThreads}, call);
            }
          },
      .scratch_bytes =
          [](const PickBlocks::Spec& spec, int max_rows) {
            return sizeof(float) * slab_rows(spec, max_rows) * spec.most_blocks();
          }};
}

void portable::add_pick_blocks(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add(pick_blocks_by(gpu, "portable", score_portably));
}

}  // namespace keel::gpu
