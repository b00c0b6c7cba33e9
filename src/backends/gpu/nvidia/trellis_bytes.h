#pragma once

#include "backends/gpu/nvidia/trellis_product.h"
#include "backends/gpu/tile/byte_mma.h"

// Gives mul1's hashes to the integer tensor cores as they are, which sum their bytes. That halves
// the instructions, but takes two of a tile's columns for a pick, and twice the steps.
namespace keel::gpu::nvidia {

class ByteProduct {
 public:
  template <class Inputs>
  __device__ ByteProduct(const Inputs& inputs, int picks)
      : has_pick_(lane() / 8 < picks),
        inputs_(inputs.take(0) + inputs.place(lane() / 8)),
        ends_(inputs.take(0) + inputs.place(lane() % 4)) {}

  // Adds the next block. A wait for one load is a wait for all that have started, so `load_next`
  // is called only once these streams are in use.
  template <class Stream, class Load>
  __device__ __forceinline__ void add(const Stream (&streams)[2], const Load& load_next) {
    const ByteBlock& block = *inputs_++;
    const ByteBlock::Ends ends = ends_++->ends;
    std::int32_t products[2][4] = {};
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      // A step takes the next two of the lane's 16 columns.
      KEEL_UNROLL
      for (int step = 0; step < 8; ++step) {
        Words4& run = runs_[step / 2];
        if (step % 2 == 0 && has_pick_)
          run = block.runs[half][step / 2][lane() / 4 % 2][lane() % 4];
        const auto hash = [&](int offset) {
          const int value = step % 4 * 8 + step / 4 * 2 + offset;
          return streams[half].hash(Codebook::mul1, value, Stream::rises_within_word(value));
        };
        mma_unsigned(products[half], {{hash(0), hash(4), hash(1), hash(5)}}, run.at[step % 2 * 2],
                     run.at[step % 2 * 2 + 1]);
        if (half == 0 && step == 0) load_next();
      }
    }
    KEEL_UNROLL
    for (int i = 0; i < 2; ++i) {
      // Each half is rounded as the sum of its two quarters would be.
      const auto whole = [&](int half) {
        const std::int32_t* own = products[half] + 2 * i;
        return static_cast<float>(own[0] + 256 * own[1] + ends.starts[half]);
      };
      sums_[i] = fmaf(whole(0) + whole(1), ends.scale, sums_[i]);
    }
  }

  // In mma()'s layout.
  __device__ __forceinline__ void store(float (&sums)[4]) const {
    KEEL_UNROLL
    for (int i = 0; i < 2; ++i) {
      sums[2 * i] = sums_[i];
      sums[2 * i + 1] = shuffle_xor(sums_[i], 1);
    }
  }

 private:
  __device__ static int lane() { return thread_index() % 32; }

  bool has_pick_;
  const ByteBlock* inputs_;
  const ByteBlock* ends_;
  Words4 runs_[4] = {};  // lanes without a pick leave shared memory alone
  float sums_[2] = {};   // lane (g, t) has pick t of rows g and g + 8
};

template <class Stream>
struct StreamPair {
  Stream halves[2];
};

// Each block is loaded while the one before is decoded. Two to a turn leave no register to move.
template <class Inputs>
__device__ __forceinline__ void multiply_bytes(int bits, StripCursor<2> strip, int blocks,
                                               const Inputs& inputs, int picks, float (&sums)[4]) {
  ByteProduct product(inputs, picks);
  visit_bits(bits, [&](auto own_bits) {
    using Own = Stream<decltype(own_bits)::value>;
    const std::uint32_t* words = strip.streams();
    const std::uint32_t* befores = words + Own::before_offset();
    const auto load = [&](int block) {
      const auto stream = [&](int offset) { return Own(words + offset, befores + offset); };
      return StreamPair<Own>{
          {stream(2 * block * Own::kStride), stream((2 * block + 1) * Own::kStride)}};
    };
    auto even = load(0);
    auto odd = even;
    KEEL_NO_UNROLL
    for (int left = blocks; left > 0; left -= 2) {
      strip.prefetch_next();
      product.add(even.halves, [&] {
        if (left > 1) odd = load(1);
      });
      if (left == 1) break;
      product.add(odd.halves, [&] {
        if (left > 2) even = load(2);
      });
      words += 4 * Own::kStride;
      befores += 4 * Own::kStride;
    }
  });
  product.store(sums);
}

}  // namespace keel::gpu::nvidia
