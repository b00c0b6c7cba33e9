#include "backends/gpu/pick_sort.h"

#include <algorithm>

#include "backends/gpu/tile/reduce.h"
#include "base/rounding.h"

namespace keel::gpu {
namespace {

constexpr int kMaxStack = ops::Route::kMaxExperts + 1;
constexpr int kInFlight = 12;

struct SortCall : PicksToSort, SortedPicks {};

// Calls body(pick, expert) for this thread's share of the picks that the stack holds.
template <class Body>
__device__ __forceinline__ void for_picks(const SortCall& call, Body body) {
  const int count = call.rows * call.row_choices;
  for (int first = thread_index(); first < count; first += kInFlight * block_threads()) {
    int experts[kInFlight];
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int pick = first + i * block_threads();
      experts[i] = pick < count ? call.choices[pick].expert : ops::kNoExpert;
    }
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int index = experts[i] - call.first_expert;
      if (index >= 0 && index < call.experts) body(first + i * block_threads(), index);
    }
  }
}

// A counting sort in one thread block. Any order of experts, and of an expert's picks, will do.
__global__ void __launch_bounds__(1024) count_and_place(const SortCall call) {
  __shared__ int cursors[kMaxStack];
  __shared__ int taken[2];  // places and tiles
  let_next_kernel_start();
  for (int i = thread_index(); i < call.experts; i += block_threads()) cursors[i] = 0;
  if (thread_index() < 2) taken[thread_index()] = 0;
  __syncthreads();
  await_inputs();
  for_picks(call, [&](int, int expert) { atomicAdd(&cursors[expert], 1); });
  __syncthreads();
  for (int expert = thread_index(); expert < call.experts; expert += block_threads()) {
    const int count = cursors[expert];
    if (count == 0) continue;
    const int first = cursors[expert] = atomicAdd(&taken[0], count);
    ExpertTile* tile = call.tiles + atomicAdd(&taken[1], ceil_div(count, call.tile_picks));
    for (int done = 0; done < count; done += call.tile_picks) {
      *tile++ = {expert, first + done, min(count - done, call.tile_picks)};
    }
  }
  __syncthreads();
  if (thread_index() == 0) *call.placed = taken[0];
  for (int i = taken[1] + thread_index(); i < call.tile_count; i += block_threads()) {
    call.tiles[i] = {};
  }
  for_picks(call, [&](int pick, int expert) {
    const int place = atomicAdd(&cursors[expert], 1);
    call.picks[place] = pick;
    call.places[pick] = place;
  });
}

}  // namespace

std::size_t sorted_picks_bytes(int picks) {
  return round_up((sizeof(ExpertTile) + 2 * sizeof(int)) * picks + sizeof(int), 256);
}

SortedPicks sort_picks(Gpu& gpu, const PicksToSort& picks, void* scratch) {
  const int count = picks.rows * picks.row_choices;
  if (picks.rows <= kUnsortedRows) return {count};
  const int held = picks.rows * std::min(picks.row_choices, picks.experts);
  auto* order = static_cast<int*>(scratch);
  const SortedPicks sorted{std::min(held, picks.experts + held / picks.tile_picks),
                           reinterpret_cast<ExpertTile*>(order + 2 * count + 1), order,
                           order + count, order + 2 * count};
  launch(gpu, count_and_place, {.threads = threads_for(std::max(count, picks.experts), 2)},
         {picks, sorted});
  return sorted;
}

}  // namespace keel::gpu
