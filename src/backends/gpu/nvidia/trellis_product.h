#pragma once

#include "backends/gpu/nvidia/trellis_inputs.h"
#include "backends/gpu/nvidia/trellis_stream.h"

// A thread block multiplies some blocks of one band of an EXL3 weight. Each warp has a strip, whose
// streams it reads straight from memory, and the inputs lie in shared memory.
namespace keel::gpu::nvidia {

inline constexpr int kTrellisWarps = kTrellisBlock / kStripRows;

static_assert(32 * kTrellisWarps == kRotationThreads);

// A warp's place in a piece. It keeps the L2 cache ahead, by steps of one or two blocks.
template <int kStepBlocks>
class StripCursor {
 public:
  __device__ StripCursor(const TrellisShape& shape, const std::uint32_t* words, const Piece& piece)
      : step_words_(kStepBlocks * kTrellisBlock / kTrellisTileColumns * shape.tile_words()) {
    const int block_words = step_words_ / kStepBlocks;
    const int strip = thread_index() / 32;
    const std::uint32_t* panel = words +
                                 (piece.band * kTrellisWarps + strip) / 2 * shape.panel_words() +
                                 piece.first * block_words;
    streams_ = panel + stream_offset(shape, strip);
    // Two warps share a panel, and their first lanes ask for a line each.
    const int word = thread_index() % 64 * 32;
    line_ = panel + word;
    const int rounded_up = piece.count + (word < block_words ? kStepBlocks - 1 : 0);
    unfetched_ = word < step_words_ ? rounded_up / kStepBlocks : 0;
    for (int step = 0; step < kAhead; ++step) prefetch_next();
  }

  __device__ const std::uint32_t* streams() const { return streams_; }

  __device__ __forceinline__ void prefetch_next() {
    if (unfetched_-- > 0) prefetch_line(line_);
    line_ += step_words_;
  }

 private:
  // Two blocks. More of them hold up the loads of the inputs.
  static constexpr int kAhead = 2 / kStepBlocks;

  int step_words_;
  int unfetched_;
  const std::uint32_t* streams_;
  const std::uint32_t* line_;
};

// Adds a block of a strip to sums in mma()'s layout, for any number of picks. It asks for the
// block's two streams in turn, and decodes them to float16.
template <Decoding kDecoding, int kTiles>
class HalfProduct {
 public:
  __device__ HalfProduct(Codebook codebook, int picks) : codebook_(codebook), picks_(picks) {}

  template <class Take, class Inputs>
  __device__ __forceinline__ void add(const Take& take_stream, const Inputs& inputs, int block,
                                      float (&sums)[kTiles][4]) const {
    const Operands weights[2] = {decode(take_stream(0)), decode(take_stream(1))};
    const HalfBlock* blocks = inputs.take(block);
    KEEL_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile == 4 && picks_ <= 4 * 8) break;
      add_tile(
          weights,
          [&](int pick) -> const HalfBlock& { return blocks[inputs.place(8 * tile + pick)]; },
          sums[tile]);
    }
  }

 private:
  static constexpr bool kIsWhole = kDecoding == Decoding::byte_sums;

  template <class Stream>
  __device__ __forceinline__ Operands decode(const Stream& stream) const {
    if constexpr (kIsWhole) {
      return stream.decode(Codebook::mul1, false, [](std::uint32_t first, std::uint32_t second) {
        return pick_bytes(add_bytes(first, 0), add_bytes(second, 0), 0x5410);
      });
    } else {
      return stream.template values<F16, false>(codebook_);
    }
  }

  template <class BlockOf>
  __device__ __forceinline__ static void add_tile(const Operands (&weights)[2],
                                                  const BlockOf& block_of, float (&sums)[4]) {
    const int lane = thread_index() % 32;
    const HalfBlock* own[2] = {&block_of(lane % 4 * 2), &block_of(lane % 4 * 2 + 1)};
    float products[4][4] = {};
    if constexpr (kIsWhole) {
      const Quad starts[2] = {own[0]->starts, own[1]->starts};
      KEEL_UNROLL
      for (int i = 0; i < 16; ++i) products[i / 4][i % 4] = starts[i % 2].at[i / 4];
    }
    KEEL_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      // A step takes four of a lane's 16 columns that lie together.
      const Words4 tokens = reinterpret_cast<const Words4*>(
          block_of(lane / 4).values)[quarter / 2 * 8 + lane % 4 * 2 + quarter % 2];
      KEEL_UNROLL
      for (int step = 0; step < 2; ++step) {
        const std::uint32_t* first = weights[quarter / 2].steps[2 * step].at + quarter % 2 * 2;
        const std::uint32_t* second = weights[quarter / 2].steps[2 * step + 1].at + quarter % 2 * 2;
        mma<F16>(products[kIsWhole ? quarter : 0], {{first[0], first[1], second[0], second[1]}},
                 tokens.at[2 * step], tokens.at[2 * step + 1]);
      }
    }
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float product =
          kIsWhole ? (products[0][i] + products[1][i]) + (products[2][i] + products[3][i])
                   : products[0][i];
      sums[i] = fmaf(product, own[i % 2]->scale, sums[i]);
    }
  }

  Codebook codebook_;
  int picks_;
};

// Each stream is loaded while the one before is decoded.
template <class Product, class Inputs, int kTiles>
__device__ __forceinline__ void multiply_piece(const TrellisShape& shape, StripCursor<1> strip,
                                               int blocks, const Inputs& inputs, int picks,
                                               float (&sums)[kTiles][4]) {
  const Product product(shape.codebook, picks);
  visit_bits(shape.bits, [&](auto bits) {
    using Own = Stream<decltype(bits)::value>;
    const std::uint32_t* words = strip.streams();
    Own next(words);
    KEEL_NO_UNROLL
    for (int block = 0; block < blocks; ++block) {
      const std::uint32_t* own_words = words;
      words += block + 1 < blocks ? 2 * Own::kStride : 0;
      const auto take_stream = [&](int half) {
        const Own stream = next;
        next = Own(half == 0 ? own_words + Own::kStride : words);
        return stream;
      };
      strip.prefetch_next();
      product.add(take_stream, inputs, block, sums);
    }
  });
}

}  // namespace keel::gpu::nvidia
