#pragma once

#include "backends/gpu/nvidia/expand.h"
#include "backends/gpu/trellis_passes.h"

// The rotated inputs of an EXL3 multiply. Each block of 128 is scaled into the range of float16,
// whatever dtype is served.
namespace keel::gpu::nvidia {

// What stands for a weight on the tensor cores.
enum class Decoding {
  halves,  // these two are the codebook's value
  mul1,
  // mul1's sum of bytes, against whole inputs. Every sum over a block is then exact, so kernels may
  // take different ways to it. The inputs are finer than bfloat16 but coarser than float16.
  byte_sums,
};

// A sum of bytes is read as a subnormal float16, which counts in these.
inline constexpr float kSubnormalStep = 0x1p-24F;

// Adding this leaves the nearest integer in a float's low bits.
inline constexpr float kRounder = 0x1.8p23F;

// A block adds scale * (start + its sum of products).
struct alignas(16) Scaling {
  float scale;
  float start;
  std::int32_t steps;  // `start`, in subnormal steps
};

// A warp calls this, with four values to a lane.
template <Decoding kDecoding>
__device__ __forceinline__ Scaling scale_block(Quad& values) {
  // A weight is at most 511 from the middle, so no sum reaches 2^24. An input fits two bytes.
  constexpr float kTotal = 32000;
  const auto& [a, b, c, d] = values.at;
  const float total = reduce_lanes((fabsf(a) + fabsf(b)) + (fabsf(c) + fabsf(d)), 32, Sum());
  const float factor = total > 0x1p-100F ? kTotal * fast_reciprocal(total) : 0;
  for (float& value : values.at) value *= factor;
  if constexpr (kDecoding == Decoding::byte_sums) {
    for (float& value : values.at) value = widen(round_to<F16>(value + kRounder - kRounder));
    const float start =
        rintf(reduce_lanes((a + b) + (c + d), 32, Sum()) * (kMul1Offset / kMul1Slope));
    return {total * (kMul1Slope / kSubnormalStep / kTotal), start * kSubnormalStep,
            static_cast<std::int32_t>(start)};
  } else {
    return {total * (1 / kTotal)};
  }
}

// Its scaling also spreads neighbouring blocks over the banks.
struct HalfBlock {
  F16 values[kTrellisBlock];
  Scaling scaling;

  // A warp calls this, with its lane's four values.
  template <Decoding kDecoding>
  __device__ __forceinline__ void fill(Quad own) {
    const Scaling found = scale_block<kDecoding>(own);
    store_run(values + thread_index() % 32 * 4, own);
    if (thread_index() % 32 == 0) scaling = found;
  }
};

// An input is a low and a high signed byte, each once for every byte of a hash.
struct ByteBlock {
  Words4 runs[2][4][2][4];  // by 64 columns, run of four in a tile, low or high, and tile
  Scaling scaling;

  template <Decoding kDecoding>
  __device__ __forceinline__ void fill(Quad own) {
    const Scaling found = scale_block<kDecoding>(own);
    const int lane = thread_index() % 32;
    Words4 low;
    Words4 high;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto whole = reinterpret_bits<std::uint32_t>(own.at[i] + kRounder);
      low.at[i] = pick_bytes(whole, 0, 0x0000);
      high.at[i] = pick_bytes(whole + 0x80, 0, 0x1111);
    }
    runs[lane / 16][lane % 4][0][lane / 4 % 4] = low;
    runs[lane / 16][lane % 4][1][lane / 4 % 4] = high;
    if (lane == 0) scaling = found;
  }
};

// A pick's blocks, in a slab that has a row of floats for them.
__device__ inline HalfBlock* blocks_of(const TrellisSlab& slab, int pick) {
  return reinterpret_cast<HalfBlock*>(slab.inputs.row<float>(pick));
}

struct Piece {
  int band;
  int first;  // these two count blocks of 128 columns
  int count;
  int part;  // of the set
};

// A product reads a piece's inputs from shared memory. The whole thread block calls take() for each
// block in turn, and a pick's is place() further on. These are copied from the slab a few ahead.
template <int kTokens>
class StagedInputs {
 public:
  static constexpr int kStages = 3;

  __device__ __forceinline__ StagedInputs(const TrellisSlab& slab, const Piece& piece,
                                          const int* picks, int count)
      : first_(reinterpret_cast<const Words4*>(blocks_of(slab, 0) + piece.first)),
        blocks_(piece.count) {
    const int row_runs = slab.inputs.stride / 4;
    KEEL_UNROLL
    for (int i = 0; i < kCopies; ++i) {
      const int run = i * kRotationThreads + thread_index();
      sources_[i] = run / kRuns < count ? picks[run / kRuns] * row_runs + run % kRuns : -1;
    }
    for (int block = 0; block < kStages - 1; ++block) fetch(block);
  }

  __device__ __forceinline__ const HalfBlock* take(int block) const {
    await_copies<kStages - 2>();
    __syncthreads();
    fetch(block + kStages - 1);
    return stage(block);
  }

  __device__ int place(int pick) const { return pick; }

 private:
  static constexpr int kRuns = sizeof(HalfBlock) / sizeof(Words4);
  static constexpr int kCopies = ceil_div(kTokens * kRuns, kRotationThreads);

  __device__ static HalfBlock* stage(int block) {
    return reinterpret_cast<HalfBlock*>(shared_memory()) + block % kStages * kTokens;
  }

  __device__ __forceinline__ void fetch(int block) const {
    KEEL_UNROLL
    for (int i = 0; i < kCopies; ++i) {
      if (sources_[i] < 0 || block >= blocks_) continue;
      copy_async(reinterpret_cast<Words4*>(stage(block)) + i * kRotationThreads + thread_index(),
                 first_ + (sources_[i] + block * kRuns));
    }
    commit_copies();
  }

  const Words4* first_;
  int blocks_;
  int sources_[kCopies];  // in runs from `first_`, or -1
};

}  // namespace keel::gpu::nvidia
