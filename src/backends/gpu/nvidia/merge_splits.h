#pragma once

#include <algorithm>

#include "backends/gpu/nvidia/splits.h"

// Adds up the splits of attention for generated rows, in order.
namespace keel::gpu::nvidia {

inline constexpr int kMergeWarps = 4;
inline constexpr int kMergeColumns = 128;  // of one head, for a warp

// One warp's softmax over all of a head's splits.
template <int kHeadSize>
__device__ Softmax merge_softmaxes(const Partial<kHeadSize>* parts, int splits,
                                   float exponent_scale) {
  Softmax held[kMaxSplits / 32];
  Softmax all{-INFINITY, 0};
  KEEL_UNROLL
  for (int i = 0; i < kMaxSplits / 32; ++i) {
    const int split = 32 * i + thread_index() % 32;
    held[i] = split < splits ? parts[split].softmax : Softmax{-INFINITY, 0};
  }
  for (const Softmax& own : held) all.largest = fmaxf(all.largest, own.largest);
  all.largest = reduce_lanes(all.largest, 32, Max());
  for (const Softmax& own : held) {
    all.total = fmaf(own.total, fast_exp2((own.largest - all.largest) * exponent_scale), all.total);
  }
  return {all.largest, reduce_lanes(all.total, 32, Sum())};
}

template <int kHeadSize>
inline constexpr int kHeadWarps = ceil_div(kHeadSize, kMergeColumns);

// A lane takes four columns of one head. The grid is runs of warps, by rows.
template <class T, int kHeadSize>
__global__ void __launch_bounds__(32 * kMergeWarps, 4)
    merge_splits(const __grid_constant__ SplitsCall call) {
  constexpr int kInFlight = 16;
  let_next_kernel_start();
  const int splits = RowSplits(call, blockIdx.y).count;
  const int warp = blockIdx.x * kMergeWarps + thread_index() / 32;
  const int head = warp / kHeadWarps<kHeadSize>;
  const float exponent_scale = exponent_scale_of(call.spec);
  const Partial<kHeadSize>* parts = call.partials_of<kHeadSize>(blockIdx.y, head);
  const int own_column = warp % kHeadWarps<kHeadSize> * kMergeColumns + thread_index() % 32 * 4;
  const int column = min(own_column, kHeadSize - 4);
  const int row = call.args.first_row + blockIdx.y;
  await_inputs();
  if (row == call.args.first_row && blockIdx.x == 0 && thread_index() == 0) *call.claims = -1;
  if (splits == 0 || head >= call.spec.heads.query_heads) return;

  T gates[4] = {};
  KEEL_UNROLL
  for (int j = 0; j < 4; ++j) {
    if (call.spec.gated) gates[j] = call.args.gates.row<T>(row)[head * kHeadSize + column + j];
  }
  Quad sums{};
  Softmax all{};
  for (int first = 0; first < splits; first += kInFlight) {
    Quad loaded[kInFlight];
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      loaded[i] = first + i < splits ? load_run<4>(parts[first + i].sums + column) : Quad{};
    }
    if (first == 0) all = merge_softmaxes(parts, splits, exponent_scale);
    KEEL_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const float largest = first + i < splits ? parts[first + i].softmax.largest : -INFINITY;
      const float weight = fast_exp2((largest - all.largest) * exponent_scale);
      KEEL_UNROLL
      for (int j = 0; j < 4; ++j) sums.at[j] = fmaf(loaded[i].at[j], weight, sums.at[j]);
    }
  }
  if (own_column >= kHeadSize) return;
  const float scale = 1 / all.total;
  T* output = call.args.output.row<T>(row) + head * kHeadSize + column;
  KEEL_UNROLL
  for (int j = 0; j < 4; ++j) {
    output[j] = round_to<T>(sums.at[j] * scale * (call.spec.gated ? sigmoid(widen(gates[j])) : 1));
  }
}

template <class T, int kHeadSize>
void launch_merge(Gpu& gpu, const SplitsCall& call) {
  launch(gpu, merge_splits<T, kHeadSize>,
         {.x = ceil_div(call.spec.heads.query_heads * kHeadWarps<kHeadSize>, kMergeWarps),
          .y = call.rows,
          .threads = 32 * kMergeWarps},
         call);
}

}  // namespace keel::gpu::nvidia
