#pragma once

#include "backends/gpu/nvidia/trellis_inputs.h"
#include "backends/gpu/nvidia/trellis_stream.h"
#include "backends/gpu/tile/byte_mma.h"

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

// The tensor cores also turn hashes into weights: a matrix of ones and zeros adds up each hash's
// parts, and leaves the sum in the lane that it came from.
template <Decoding kDecoding>
class HalfDecoder {
 public:
  __device__ HalfDecoder() {
    const int lane = thread_index() % 32;
    constexpr std::uint32_t kOnes = kIsWhole ? 0x0101'0101 : 0x3c00'3c00;
    for (int i = 0; i < 2; ++i) ones_[i] = lane / 4 == lane % 4 * 2 + i ? kOnes : 0;
  }

  // Step i of four has the lane's columns from 4i.
  template <class Stream>
  __device__ __forceinline__ Words4 operand(const Stream& stream, int step) const {
    const auto low = pairs(stream.hashes(2 * step));
    const auto high = pairs(stream.hashes(2 * step + 1));
    return {{low.at[0], low.at[1], high.at[0], high.at[1]}};
  }

 private:
  static constexpr bool kIsWhole = kDecoding == Decoding::byte_sums;

  __device__ __forceinline__ Run<std::uint32_t, 2> pairs(Words4 hashes) const {
    if constexpr (kIsWhole) {
      std::int32_t sums[4] = {};
      mma_unsigned(sums, hashes, ones_[0], ones_[1]);
      return {{pick_bytes(sums[0], sums[1], 0x5410), pick_bytes(sums[2], sums[3], 0x5410)}};
    } else {
      for (std::uint32_t& hash : hashes.at) hash = halves_of(hash);
      return mma_halves(hashes, ones_[0], ones_[1]);
    }
  }

  std::uint32_t ones_[2];
};

// Adds a block of a strip for any number of picks. It asks for the block's two streams in turn.
template <Decoding kDecoding, int kTiles>
class HalfProduct {
 public:
  __device__ explicit HalfProduct(int picks) : picks_(picks) {}

  template <class Take, class Inputs>
  __device__ __forceinline__ void add(const Take& take_stream, const Inputs& inputs, int block,
                                      float (&sums)[kTiles][4]) const {
    Words4 weights[8];
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto stream = take_stream(half);
      KEEL_UNROLL
      for (int step = 0; step < 4; ++step)
        weights[4 * half + step] = decoder_.operand(stream, step);
    }
    const HalfBlock* blocks = inputs.take(block);
    KEEL_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile == 4 && picks_ <= 4 * 8) break;
      add_tile(weights, blocks + 8 * tile, sums[tile]);
    }
  }

 private:
  __device__ __forceinline__ static void add_tile(const Words4 (&weights)[8],
                                                  const HalfBlock* picks, float (&sums)[4]) {
    constexpr bool kIsWhole = kDecoding == Decoding::byte_sums;
    const int lane = thread_index() % 32;
    const HalfBlock* own = picks + lane % 4 * 2;
    float products[4][4] = {};
    if constexpr (kIsWhole) {
      const Quad starts[2] = {own[0].starts, own[1].starts};
      KEEL_UNROLL
      for (int i = 0; i < 16; ++i) products[i / 4][i % 4] = starts[i % 2].at[i / 4];
    }
    KEEL_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Words4 tokens = picks[lane / 4].run(quarter, lane);
      KEEL_UNROLL
      for (int step = 0; step < 2; ++step) {
        mma<F16>(products[kIsWhole ? quarter : 0], weights[2 * quarter + step], tokens.at[2 * step],
                 tokens.at[2 * step + 1]);
      }
    }
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float product =
          kIsWhole ? (products[0][i] + products[1][i]) + (products[2][i] + products[3][i])
                   : products[0][i];
      sums[i] = fmaf(product, own[i % 2].scale, sums[i]);
    }
  }

  HalfDecoder<kDecoding> decoder_;
  int picks_;
};

// Each stream is loaded while the one before is decoded.
template <Codebook kCodebook, class Inputs, int kTiles>
__device__ __forceinline__ void multiply_piece(int bits, StripCursor<1> strip, int blocks,
                                               const Inputs& inputs, int picks,
                                               float (&sums)[kTiles][4]) {
  const HalfProduct<kDecodingOf<kCodebook>, kTiles> product(picks);
  visit_bits(bits, [&](auto own_bits) {
    using Own = Stream<decltype(own_bits)::value, kCodebook>;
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
