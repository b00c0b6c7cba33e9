// EXL3 on the tensor cores. Half of a tile is an A operand, of which each lane decodes its own
// eight values. The warps of a thread block take turns along a panel, and their sums are added in
// order, so the number of picks at a time cannot change a bit.

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/tile/mma.h"
#include "backends/gpu/trellis_passes.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Trellis;

constexpr int kWarps = 8;
constexpr int kTilePicks = 8;

// Finds the states of a lane's eight values, which lie within three words of its stream.
class LaneStates {
 public:
  __device__ explicit LaneStates(int bits) : bits_(bits) {
    const int stream = thread_index() % 32 / 4;
    const int end = (thread_index() % 4 + 1) * 8 * bits;
    const int last = (end - 1) / 32;
    shift_ = 32 * last + 32 - end;
    KEEL_UNROLL
    for (int i = 0; i < 3; ++i) {
      places_[i] = last >= i ? (last - i) * kTrellisStreams + stream
                             : (bits - 1) * kTrellisStreams + (stream + 7) % 8;
    }
  }

  // `words` is from the first stream of the half.
  __device__ __forceinline__ void read(const std::uint32_t* words,
                                       std::uint32_t (&states)[8]) const {
    const std::uint32_t loaded[] = {words[places_[0]], words[places_[1]], words[places_[2]]};
    const std::uint32_t low = shifted(loaded[1], loaded[0], shift_);
    const std::uint32_t middle = shifted(loaded[2], loaded[1], shift_);
    const std::uint32_t earlier_low = shifted(middle, low, 4 * bits_);
    const std::uint32_t earlier_middle = shifted(loaded[2] >> shift_, middle, 4 * bits_);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      states[3 - i] = shifted(earlier_middle, earlier_low, i * bits_) & 0xffff;
      states[7 - i] = shifted(middle, low, i * bits_) & 0xffff;
    }
  }

 private:
  __device__ static std::uint32_t shifted(std::uint32_t high, std::uint32_t low, int bits) {
    return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> bits);
  }

  int bits_;
  int shift_;
  int places_[3];  // from the last word back
};

// The codebook's values of two hashes, as a pair of T.
template <class T, bool kMul1>
__device__ __forceinline__ std::uint32_t pair_of(std::uint32_t first, std::uint32_t second) {
  std::uint32_t pair = 0;
  if constexpr (kMul1) {
    // Each sum goes into the mantissa of 1,024. The constants are kMul1Slope and what goes with it.
    pair = fma_pair<F16>(add_bytes(first, add_bytes(second, 0x6400) << 16 | 0x6400), 0x1eee'1eee,
                         0xc931'c931);
  } else {
    const auto flipped = [](std::uint32_t halves) {
      return (halves & kHalfMask * 0x1'0001) ^ kHalfFlip * 0x1'0001;
    };
    pair = fma_pair<F16>(flipped((first & 0xffff) | second << 16), 0x3c00'3c00,
                         flipped(first >> 16 | (second & 0xffff'0000)));
  }
  if constexpr (std::is_same_v<T, F16>) return pair;
  return round_pair<T>(widen(F16{static_cast<std::uint16_t>(pair)}),
                       widen(F16{static_cast<std::uint16_t>(pair >> 16)}));
}

template <class T, bool kMul1, int kTiles>
__device__ __forceinline__ void sum_panel(const TrellisSlab& slab, const std::uint32_t* panel,
                                          const int* picks, int count,
                                          float (&sums)[kTiles][2][4]) {
  const TrellisShape& shape = slab.spec.weight;
  const LaneStates lane(shape.bits);
  const std::uint32_t multiplier = multiplier_of(shape.codebook);
  const std::uint32_t addend = addend_of(shape.codebook);
  const std::uint32_t* inputs[kTiles];
  KEEL_UNROLL
  for (int i = 0; i < kTiles; ++i) {
    const int pick = picks[min(i * kTilePicks + thread_index() % 32 / 4, count - 1)];
    inputs[i] =
        reinterpret_cast<const std::uint32_t*>(slab.inputs.row<T>(pick)) + thread_index() % 4;
  }
  for (int tile = thread_index() / 32; tile < shape.tiles_across(); tile += kWarps) {
    Words4 weights[2];
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      std::uint32_t states[8];
      lane.read(panel + tile * shape.tile_words() + 8 * half, states);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const std::uint32_t* two = states + i % 2 * 4 + i / 2 * 2;
        weights[half].at[i] =
            pair_of<T, kMul1>(two[0] * multiplier + addend, two[1] * multiplier + addend);
      }
    }
    KEEL_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      const std::uint32_t* own = inputs[i] + tile * kTrellisTileColumns / 2;
      mma<T>(sums[i][0], weights[0], own[0], own[4]);
      mma<T>(sums[i][1], weights[1], own[0], own[4]);
    }
  }
}

// Adds up the warps' sums for one tile of picks. Each thread then stores one.
__device__ __forceinline__ void store_tile(const TrellisSlab& slab, const float (&sums)[2][4],
                                           const int* picks, int count) {
  static_assert(32 * kWarps == kTilePicks * kTrellisPanelRows);
  __shared__ float parts[kWarps][kTilePicks][kTrellisPanelRows + 4];
  const int warp = thread_index() / 32;
  const int lane = thread_index() % 32;
  KEEL_UNROLL
  for (int i = 0; i < 8; ++i)
    parts[warp][lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = sums[i / 4][i % 4];
  __syncthreads();
  float sum = 0;
  for (const auto& part : parts) sum += part[warp][lane];
  if (warp < count) slab.sums.row<float>(picks[warp])[blockIdx.x * kTrellisPanelRows + lane] = sum;
  __syncthreads();
}

template <class T, bool kMul1, int kTiles>
__global__ void __launch_bounds__(32 * kWarps) trellis_mma(const TrellisSlab slab) {
  constexpr int kPicks = kTiles * kTilePicks;
  __shared__ PickList list;
  let_next_kernel_start();
  const TrellisShape& shape = slab.spec.weight;
  // Which weight an expert's picks take is one of the inputs.
  if (slab.spec.experts > 0) await_inputs();
  list.fill(slab, kPicks);
  if (thread_index() == 0 && list.count > 0)
    prefetch(list.panel, static_cast<int>(4 * shape.panel_words()));
  await_inputs();
  for (int first = 0; first < list.count; first += kPicks) {
    const int count = min(list.count - first, kPicks);
    float sums[kTiles][2][4] = {};
    sum_panel<T, kMul1>(slab, list.panel, list.picks + first, count, sums);
    KEEL_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      if (i * kTilePicks < count)
        store_tile(slab, sums[i], list.picks + first + i * kTilePicks, count - i * kTilePicks);
    }
  }
}

template <class T, int kTiles>
void launch_tiles(Gpu& gpu, const TrellisSlab& slab) {
  const bool is_mul1 = slab.spec.weight.codebook == Codebook::mul1;
  launch(gpu, is_mul1 ? trellis_mma<T, true, kTiles> : trellis_mma<T, false, kTiles>,
         slab.grid(kTiles * kTilePicks, 32 * kWarps), slab);
}

void run(Gpu& gpu, const Trellis::Spec& spec, const Trellis::Args& args, void* scratch) {
  run_trellis(gpu, spec, args, scratch, spec.served, [&](const TrellisSlab& slab) {
    const bool are_few = slab.usual_picks() <= kTilePicks;
    if (spec.served == DType::f16)
      return (are_few ? launch_tiles<F16, 1> : launch_tiles<F16, 8>)(gpu, slab);
    (are_few ? launch_tiles<BF16, 1> : launch_tiles<BF16, 8>)(gpu, slab);
  });
}

}  // namespace

ops::Kernel<Trellis> trellis(Gpu& gpu) {
  return {"mma", on(gpu, run),
          [&gpu](const Trellis::Spec& spec, ops::Lane) -> std::string_view {
            if (!gpu.features().tensor_cores) return "no tensor cores";
            return spec.served == DType::f32 ? "needs a 16-bit dtype" : "";
          },
          trellis_scratch_bytes};
}

}  // namespace keel::gpu::nvidia
