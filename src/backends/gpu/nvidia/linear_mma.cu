// A linear for few rows, bound by memory. One warp of a thread block streams a run of weight blocks
// into a ring of stages, and fills the ring before the input exists. The other warps multiply.
//
// A sum goes left to right within each split, and then over the splits in order. The splits follow
// from the weight's shape alone, so the tile shapes below cannot change a bit.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/stage.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/ring.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

constexpr int kMaxSplits = 8;
constexpr int kMaxTiles = 8;
constexpr int kWantedBlocks = 256;
// Two thread blocks fit on an H100's multiprocessor. With room for three they pile up unevenly,
// which costs a fifth of the speed.
constexpr int kRingBytes = 97 * 1024;
// Two strips share each load of tokens.
constexpr int kWarpStrips = 2;
constexpr int kWarps = kBlockStrips / kWarpStrips;  // that multiply
constexpr int kThreads = 32 * (kWarps + 1);
// Rows in one launch of a split weight, which bounds the memory for partial sums.
constexpr int kSlabRows = 256;

struct alignas(16) TileSums {
  float at[4];
};

struct MmaCall {
  TokenRows input;
  PackedWeight weight;
  LinearOutput output;
  TileSums* partial_sums;
  int* counters;
};

template <WeightFormat kFormat, int kTiles>
using Shape = Stage<kFormat, kTiles, kRingBytes>;

template <class S>
__device__ void feed(const MmaCall& call, Ring<S> ring, int first, int count) {
  const std::byte* blocks = call.weight.block(blockIdx.z, first);
  const auto fetch_weights = [&](const Ring<S>& at, int i) {
    copy_run(at.stage() + S::kInputBytes, blocks + i * S::kWeightBytes, S::kWeightBytes,
             at.filled(), Reuse::never);
  };
  Ring<S> ahead = ring;
  for (int i = 0; i < min(count, S::kStages); ++i, ahead.advance()) fetch_weights(ahead, i);
  call.input.warm_up();
  await_inputs();

  for (int i = 0; i < count; ++i, ring.advance()) {
    if (i >= S::kStages) {
      ring.await_drained();
      __syncwarp();  // a lane that fell a whole turn behind would wait for the wrong phase
      fetch_weights(ring, i);
    }
    call.input.copy<S::kTokens>(ring.stage(), blockIdx.x * S::kTokens, first + i, ring.filled());
  }
  commit_copies();
  await_copies<0>();
}

// Returns true, with the whole sums, in the thread block that ends last.
template <class S, int kTiles>
__device__ __forceinline__ bool join_splits(const MmaCall& call,
                                            float (&sums)[kWarpStrips][kTiles][4]) {
  constexpr int kHeld = kWarpStrips * kTiles;
  constexpr int kHolders = 32 * kWarps;
  const int splits = gridDim.y;
  const int group = blockIdx.z * gridDim.x + blockIdx.x;
  TileSums* parts = call.partial_sums + group * splits * kHeld * kHolders + threadIdx.x;
  const auto part = [&](int split, int i) -> TileSums& {
    return parts[(split * kHeld + i) * kHolders];
  };
  const int tokens = threadIdx.x < kHolders
                         ? call.output.matrix.rows - blockIdx.x * S::kTokens - threadIdx.x % 4 * 2
                         : 0;
  KEEL_UNROLL
  for (int i = 0; i < kHeld; ++i) {
    const float* sum = sums[i / kTiles][i % kTiles];
    if (i % kTiles * kTileTokens < tokens) part(blockIdx.y, i) = {{sum[0], sum[1], sum[2], sum[3]}};
  }
  if (!arrives_last(call.counters + group, splits)) return false;

  KEEL_UNROLL
  for (int i = 0; i < kHeld; ++i) {
    TileSums loaded[kMaxSplits];
    KEEL_UNROLL
    for (int split = 0; split < kMaxSplits; ++split) {
      const bool present = split < splits && i % kTiles * kTileTokens < tokens;
      loaded[split] = present ? part(split, i) : TileSums{};
    }
    KEEL_UNROLL
    for (int j = 0; j < 4; ++j) {
      float sum = loaded[0].at[j];
      KEEL_UNROLL
      for (int split = 1; split < kMaxSplits; ++split) sum += loaded[split].at[j];
      sums[i / kTiles][i % kTiles][j] = sum;
    }
  }
  return true;
}

// The grid is groups of tokens, by splits, by blocks down the weight.
template <WeightFormat kFormat, class T, int kTiles>
__global__ void __launch_bounds__(kThreads, 2) linear_mma(const __grid_constant__ MmaCall call) {
  using S = Shape<kFormat, kTiles>;
  const int first = call.weight.blocks_across() * blockIdx.y / gridDim.y;
  const int count = call.weight.blocks_across() * (blockIdx.y + 1) / gridDim.y - first;
  const bool feeds = threadIdx.x / 32 == kWarps;
  let_next_kernel_start();
  Ring<S> ring(shared_memory_for_tokens(), 1 + TokenRows::kArrivals, kWarps);

  float sums[kWarpStrips][kTiles][4] = {};
  if (feeds) {
    feed<S>(call, ring, first, count);
  } else {
    await_inputs();
    for (int i = 0; i < count; ++i, ring.advance()) {
      ring.await_filled();
      S::template multiply<T>(ring.stage(), sums);
      ring.drain();
    }
  }

  if ((gridDim.y > 1 && !join_splits<S>(call, sums)) || feeds) return;
  KEEL_UNROLL
  for (int strip = 0; strip < kWarpStrips; ++strip) {
    call.output.write<T>(sums[strip],
                         blockIdx.z * kBlockStrips + threadIdx.x / 32 * kWarpStrips + strip,
                         blockIdx.x * S::kTokens, threadIdx.x % 32);
  }
}

// Calls `visitor` with the fewest tiles that hold these rows, or the most there are, as a type.
template <int kTiles = 1, class Visitor>
void visit_tiles(int rows, const Visitor& visitor) {
  if constexpr (kTiles < kMaxTiles) {
    if (rows > kTiles * kTileTokens) return visit_tiles<2 * kTiles>(rows, visitor);
  }
  visitor(std::integral_constant<int, kTiles>{});
}

// Enough thread blocks to fill a large card, each with a few blocks to multiply.
int splits_of(const ops::WeightShape& shape) {
  const PackedWeight weight{nullptr, shape};
  return std::clamp(std::min(kWantedBlocks / weight.blocks_down(), weight.blocks_across() / 4), 1,
                    kMaxSplits);
}

std::size_t partial_bytes(const ops::WeightShape& shape, int splits) {
  return splits > 1 ? sizeof(float) * splits * round_up(shape.rows, kBlockRows) * kSlabRows : 0;
}

template <bool kSplit>
void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const int splits = kSplit ? splits_of(spec.weight) : 1;
  const Matrix input = portable::prepare_input(
      gpu, spec, args, static_cast<std::byte*>(scratch) + partial_bytes(spec.weight, splits));
  const PackedWeight weight{static_cast<const std::byte*>(args.weight), spec.weight};
  LinearOutput output(spec, args);
  const int slab = splits > 1 ? kSlabRows : input.rows;
  for (int first = 0; first < input.rows; first += slab) {
    const int rows = std::min(slab, input.rows - first);
    output.matrix = args.output.slice_rows(first, rows);
    visit_operand_types(spec, [&](auto format, auto served) {
      visit_tiles(rows, [&](auto tiles) {
        constexpr WeightFormat kFormat = decltype(format)::value;
        using S = Shape<kFormat, decltype(tiles)::value>;
        launch(gpu, linear_mma<kFormat, decltype(served), decltype(tiles)::value>,
               {.x = ceil_div(rows, S::kTokens),
                .y = splits,
                .z = weight.blocks_down(),
                .threads = kThreads,
                .shared_bytes = S::kSharedBytes},
               {{gpu, input.slice_rows(first, rows), S::kTokens},
                weight,
                output,
                static_cast<TileSums*>(scratch),
                gpu.arrival_counters()});
      });
    });
  }
}

}  // namespace

ops::Kernel<Linear> split_linear(Gpu& gpu) {
  return {"mma", on(gpu, run<true>),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::decode ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
          },
          [](const Linear::Spec& spec, int max_rows) {
            return partial_bytes(spec.weight, splits_of(spec.weight)) +
                   portable::prepared_bytes(spec, max_rows);
          }};
}

ops::Kernel<Linear> whole_linear(Gpu& gpu) {
  return {"mma_whole", on(gpu, run<false>),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::prompt ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
