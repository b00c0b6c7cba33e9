// A linear for few rows, which is bound by memory. A weight's blocks lie in one run, and each
// thread block takes an equal share of it, whatever the weight's height. One warp streams the share
// into a ring of stages, and fills the ring before the input exists. The other warps multiply.
//
// A sum goes left to right within each share, and then over the shares in order. The shares follow
// from the weight's shape and the card alone, so the tile shapes below cannot change a bit.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/shares.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/ring.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

constexpr int kMaxTiles = 8;
// Two thread blocks fit on an H100's multiprocessor. With room for three they pile up unevenly,
// which costs a fifth of the speed.
constexpr int kRingBytes = 97 * 1024;
// Rows in one launch of a split weight, which bounds the memory for partial sums.
constexpr int kSlabRows = 256;

template <WeightFormat kFormat, int kTiles>
using Shape = Stage<kFormat, kTiles, kRingBytes, 2>;

template <class S>
__device__ void feed(const MmaCall& call, Ring<S> ring, int first, int count) {
  const std::byte* blocks = call.weight + std::ptrdiff_t{first} * S::kWeightBytes;
  const auto fetch_weights = [&](const Ring<S>& at, int i) {
    copy_run(at.stage() + S::kInputBytes, blocks + i * S::kWeightBytes, S::kWeightBytes,
             at.filled(), Reuse::never);
  };
  Ring<S> ahead = ring;
  for (int i = 0; i < min(count, S::kStages); ++i, ahead.advance()) fetch_weights(ahead, i);
  call.input.warm_up();
  int across = first % call.shares.band_blocks;
  await_inputs();

  for (int i = 0; i < count; ++i, ring.advance()) {
    if (i >= S::kStages) {
      ring.await_drained();
      __syncwarp();  // a lane that fell a whole turn behind would wait for the wrong phase
      fetch_weights(ring, i);
    }
    call.input.copy<S::kTokens>(ring.stage(), blockIdx.x * S::kTokens, across, ring.filled());
    if (++across == call.shares.band_blocks) across = 0;
  }
  commit_copies();
  await_copies<0>();
}

template <WeightFormat kFormat, class T, int kTiles>
__global__ void __launch_bounds__(Shape<kFormat, kTiles>::kThreads, 2)
    linear_mma(const __grid_constant__ MmaCall call) {
  using S = Shape<kFormat, kTiles>;
  const int first = call.shares.first_block(blockIdx.y);
  const int end = call.shares.first_block(blockIdx.y + 1);
  let_next_kernel_start();
  Ring<S> ring(shared_memory_for_tokens(), 1 + TokenRows::kArrivals, S::kWarps);
  if (threadIdx.x / 32 == S::kWarps) return feed<S>(call, ring, first, end - first);

  const int band_blocks = call.shares.band_blocks;
  const int first_band = first / band_blocks;
  const int last_band = (end - 1) / band_blocks;
  const SplitBand<S> head(call, first_band);
  const SplitBand<S> tail(call, last_band);
  await_inputs();
  for (int band = first_band; band <= last_band; ++band) {
    const int count = min(end, (band + 1) * band_blocks) - max(first, band * band_blocks);
    typename S::Sums sums = {};
    for (int i = 0; i < count; ++i, ring.advance()) {
      ring.await_filled();
      S::template multiply<T>(ring.stage(), sums);
      ring.drain();
    }
    if (count == band_blocks) {
      S::template write<T>(call.output, sums, band, blockIdx.x * S::kTokens);
    } else {
      SplitBand<S>(band == first_band ? head : tail).store(sums);
    }
  }
  if (!head.is_split() && !tail.is_split()) return;

  __threadfence();
  __syncwarp();
  const int lane = threadIdx.x % 32;
  const SplitBand<S> own = lane == 0 ? head : tail;
  const bool arrives = lane < (first_band == last_band ? 1 : 2) && own.is_split();
  const int completed = reduce_lanes(arrives && own.arrive() ? 1 << lane : 0, 32, Sum());
  if (completed != 0) __threadfence();
  for (int left = completed; left != 0; left &= left - 1) {
    typename S::Sums sums = {};
    SplitBand<S>(left % 2 != 0 ? head : tail).add_parts(sums);
    S::template write<T>(call.output, sums, left % 2 != 0 ? first_band : last_band,
                         blockIdx.x * S::kTokens);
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

// Enough to fill the card, each with a few blocks to multiply. Shares that end with their bands
// leave less to join, so they win unless they load the card unevenly.
int count_shares(const Gpu& gpu, const ops::WeightShape& shape) {
  const PackedWeight weight{nullptr, shape};
  const int room = 2 * gpu.features().multiprocessors;
  const int most_splits = std::clamp(weight.blocks_across() / 4, 1, kMaxSplits);
  const int splits = std::min(room / weight.blocks_down(), most_splits);
  const int aligned = std::max(splits, 1) * weight.blocks_down();
  const bool even = 10 * aligned >= 7 * round_up(aligned, aligned > room ? room : room / 2);
  return even || splits == most_splits ? aligned : room;
}

std::size_t partial_bytes(const ops::WeightShape& shape, int shares) {
  const bool whole = shares == PackedWeight{nullptr, shape}.blocks_down();
  return whole ? 0 : sizeof(float) * 2 * shares * kBlockRows * kSlabRows;
}

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch, int count) {
  const std::size_t partial = partial_bytes(spec.weight, count);
  const Matrix input =
      portable::prepare_input(gpu, spec, args, static_cast<std::byte*>(scratch) + partial);
  const PackedWeight weight{static_cast<const std::byte*>(args.weight), spec.weight};
  const Shares shares{count, weight.blocks_across(), weight.blocks_across() * weight.blocks_down()};
  LinearOutput output(spec, args);
  const int slab = partial > 0 ? kSlabRows : input.rows;
  for (int first = 0; first < input.rows; first += slab) {
    const int rows = std::min(slab, input.rows - first);
    output.matrix = args.output.slice_rows(first, rows);
    visit_operand_types(spec, [&](auto format, auto served) {
      visit_tiles(rows, [&](auto tiles) {
        constexpr WeightFormat kFormat = decltype(format)::value;
        using S = Shape<kFormat, decltype(tiles)::value>;
        launch(gpu, linear_mma<kFormat, decltype(served), decltype(tiles)::value>,
               {.x = ceil_div(rows, S::kTokens),
                .y = count,
                .threads = S::kThreads,
                .shared_bytes = S::kSharedBytes},
               {{gpu, input.slice_rows(first, rows), S::kTokens},
                weight.data,
                shares,
                output,
                static_cast<TileSums*>(scratch),
                gpu.arrival_counters()});
      });
    });
  }
}

void run_split(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  run(gpu, spec, args, scratch, count_shares(gpu, spec.weight));
}

void run_whole(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  run(gpu, spec, args, scratch, PackedWeight{nullptr, spec.weight}.blocks_down());
}

}  // namespace

ops::Kernel<Linear> split_linear(Gpu& gpu) {
  return {"mma", on(gpu, run_split),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::decode ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
          },
          [&gpu](const Linear::Spec& spec, int max_rows) {
            return partial_bytes(spec.weight, count_shares(gpu, spec.weight)) +
                   portable::prepared_bytes(spec, max_rows);
          }};
}

ops::Kernel<Linear> whole_linear(Gpu& gpu) {
  return {"mma_whole", on(gpu, run_whole),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::prompt ? tensor_core_objection(gpu, spec) : ops::kOtherLane;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
