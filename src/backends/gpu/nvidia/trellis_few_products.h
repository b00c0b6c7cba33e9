#pragma once

#include "backends/gpu/nvidia/trellis_product.h"

// A warp's products with one or two picks. Each adds one block after another, and has its sums in
// mma()'s layout.
namespace keel::gpu::nvidia {

// Shared memory has these by side, pick and block.
template <class Block>
struct HeldInputs {
  Block* first;
  int blocks;
  int picks;

  __device__ Block* of(int pick) const { return first + min(pick, picks - 1) * blocks; }
  __device__ HeldInputs from(int side, int block) const {
    return {first + side * picks * blocks + block, blocks, picks};
  }
};

// For every codebook but mul1, with the arithmetic of HalfProduct.
class FewHalves {
 public:
  using Block = HalfBlock;

  __device__ explicit FewHalves(const HeldInputs<Block>& inputs)
      : has_pick_(lane() / 4 < inputs.picks),
        inputs_(inputs.of(lane() / 4)),
        scales_{inputs.of(0), inputs.of(1)} {}

  template <class Stream, class Load>
  __device__ __forceinline__ void add(const Stream (&streams)[2], const Load& load_next) {
    const Block& block = *inputs_++;
    float products[4] = {};
    KEEL_UNROLL
    for (int step = 0; step < 8; ++step) {
      Words4& run = runs_[step / 2 % 2];
      if (step % 2 == 0 && has_pick_) run = block.run(step / 2, lane());
      const Words4 weights = decoder_.operand(streams[step / 4], step % 4);
      if (step == 0) load_next();
      mma<F16>(products, weights, run.at[step % 2 * 2], run.at[step % 2 * 2 + 1]);
    }
    const float scales[2] = {scales_[0]++->scale, scales_[1]++->scale};
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) sums_.at[i] = fmaf(products[i], scales[i % 2], sums_.at[i]);
  }

  __device__ Quad sums() const { return sums_; }

 private:
  __device__ static int lane() { return thread_index() % 32; }

  HalfDecoder<Decoding::halves> decoder_;
  bool has_pick_;
  const Block* inputs_;
  const Block* scales_[2];
  Words4 runs_[2] = {};  // lanes without a pick leave shared memory alone
  Quad sums_{};
};

// Gives mul1's hashes to the integer tensor cores as they are, which sum their bytes. That halves
// the instructions, but takes two of a tile's columns for a pick, and twice the steps.
class FewBytes {
 public:
  using Block = ByteBlock;

  __device__ explicit FewBytes(const HeldInputs<Block>& inputs)
      : has_pick_(lane() / 8 < inputs.picks),
        inputs_(inputs.of(lane() / 8)),
        ends_(inputs.of(lane() % 4)) {}

  template <class Stream, class Load>
  __device__ __forceinline__ void add(const Stream (&streams)[2], const Load& load_next) {
    const Block& block = *inputs_++;
    const Block::Ends ends = ends_++->ends;
    std::int32_t products[2][4] = {};
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      KEEL_UNROLL
      for (int step = 0; step < 8; ++step) {
        Words4& run = runs_[step / 2 % 2];
        if (step % 2 == 0 && has_pick_)
          run = block.runs[half][step / 2][lane() / 4 % 2][lane() % 4];
        mma_unsigned(products[half], streams[half].hashes(step), run.at[step % 2 * 2],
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

  __device__ __forceinline__ Quad sums() const {
    return {{sums_[0], shuffle_xor(sums_[0], 1), sums_[1], shuffle_xor(sums_[1], 1)}};
  }

 private:
  __device__ static int lane() { return thread_index() % 32; }

  bool has_pick_;
  const Block* inputs_;
  const Block* ends_;
  Words4 runs_[2] = {};  // lanes without a pick leave shared memory alone
  float sums_[2] = {};   // lane (g, t) has pick t of rows g and g + 8
};

template <class Stream>
struct StreamPair {
  Stream halves[2];
};

// Each block is loaded while the one before is decoded. Two to a turn leave no register to move. A
// wait for one load is a wait for all that have started, so a product calls for the next block only
// once its streams are in use.
template <Codebook kCodebook, class Product>
__device__ __forceinline__ void multiply_blocks(int bits, StripCursor<2> strip, int blocks,
                                                Product& product) {
  visit_bits(bits, [&](auto own_bits) {
    using Own = Stream<decltype(own_bits)::value, kCodebook>;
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
}

}  // namespace keel::gpu::nvidia
