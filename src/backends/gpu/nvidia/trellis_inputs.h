#pragma once

#include "backends/gpu/nvidia/expand.h"
#include "backends/gpu/trellis_passes.h"

// The rotated inputs of an EXL3 multiply. Each block of 128 is scaled into the range of float16,
// whatever dtype is served.
namespace keel::gpu::nvidia {

// What stands for a weight on the tensor cores.
enum class Decoding {
  halves,  // the codebook's value
  // mul1's sum of bytes, against whole inputs. Every sum over a quarter of a block is then exact,
  // so kernels may take different ways to it.
  byte_sums,
};

template <Codebook kCodebook>
inline constexpr Decoding kDecodingOf =
    kCodebook == Codebook::mul1 ? Decoding::byte_sums : Decoding::halves;

// The middle of a sum of four bytes.
inline constexpr int kMiddleSum = 510;

// Adding this leaves the nearest integer in a float's low bits.
inline constexpr float kRounder = 0x1.8p23F;

// A sum of bytes is read as a subnormal float16, which counts in these.
inline constexpr float kSubnormalStep = 0x1p-24F;

// Over the lanes of a quarter, which is every other run of 8 columns in half of a block. That is
// what two steps of the tensor cores take.
template <class T>
__device__ __forceinline__ T sum_quarter(T value) {
  KEEL_UNROLL
  for (const int lanes : {1, 4, 8}) value += shuffle_xor(value, lanes);
  return value;
}

// A block adds scale * (its starts + its sum of products).
struct Scaling {
  float scale;
  int start = 0;   // this lane's part, which takes the middle off the sums of bytes
  int offset = 0;  // what the codebook adds to that, for the whole block
};

// A warp calls this, with four values to a lane.
template <Decoding kDecoding>
__device__ __forceinline__ Scaling scale_block(Quad& values) {
  // No quarter's sum reaches 2^24, and an input fits two bytes.
  constexpr float kTotal = 32000;
  const auto& [a, b, c, d] = values.at;
  const float own = sum_quarter((fabsf(a) + fabsf(b)) + (fabsf(c) + fabsf(d)));
  // Compared as integers, magnitudes rank NaN highest.
  const auto total =
      reinterpret_bits<float>(reduce_integers(reinterpret_bits<int>(fabsf(own)), Max()));
  const float factor = total > 0x1p-100F ? kTotal * fast_reciprocal(total) : 0;
  for (float& value : values.at) value *= factor;
  if constexpr (kDecoding == Decoding::byte_sums) {
    for (float& value : values.at) value = widen(round_to<F16>(value + kRounder - kRounder));
    const auto whole = [](float value) {
      return reinterpret_bits<int>(value + kRounder) - reinterpret_bits<int>(kRounder);
    };
    const int sum = whole((a + b) + (c + d));
    return {total * (kMul1Slope / kTotal), -kMiddleSum * sum,
            whole(static_cast<float>(reduce_integers(sum, Sum())) *
                  (kMul1Offset / kMul1Slope + kMiddleSum))};
  } else {
    return {total * (1 / kTotal)};
  }
}

struct HalfBlock {
  F16 values[kTrellisBlock];
  Quad starts;  // of each quarter
  float scale;
  float padding[7];  // spreads neighbouring blocks over the banks

  // A lane's B operands for the two steps of a quarter.
  __device__ Words4 run(int quarter, int lane) const {
    return reinterpret_cast<const Words4*>(values)[quarter / 2 * 8 + lane % 4 * 2 + quarter % 2];
  }

  // A warp calls this, with its lane's four values.
  template <Decoding kDecoding>
  __device__ __forceinline__ void fill(Quad own) {
    const Scaling found = scale_block<kDecoding>(own);
    const int lane = thread_index() % 32;
    store_run(values + lane * 4, own);
    constexpr float kStep = kDecoding == Decoding::byte_sums ? kSubnormalStep : 1;
    if (lane == 0) scale = found.scale / kStep;
    if constexpr (kDecoding == Decoding::byte_sums) {
      const int start = sum_quarter(found.start + (lane == 0 ? found.offset : 0));
      if ((lane & ~18) == 0) starts.at[lane / 8 + lane / 2 % 2] = static_cast<float>(start) * kStep;
    }
  }
};

// An input is a low and a high signed byte, each once for every byte of a hash.
struct ByteBlock {
  Words4 runs[2][4][2][4];  // by 64 columns, run of four in a tile, low or high, and tile
  struct alignas(16) Ends {
    float scale;
    int starts[2];  // of each half
  } ends;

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
    const int first = reduce_integers(lane < 16 ? found.start : 0, Sum()) + found.offset;
    const int second = reduce_integers(lane < 16 ? 0 : found.start, Sum());
    if (lane == 0) ends = {found.scale, {first, second}};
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
// block in turn, and gets every pick's. These are copied from the slab a few ahead.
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
