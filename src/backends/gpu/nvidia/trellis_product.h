#pragma once

#include "backends/gpu/nvidia/trellis_inputs.h"
#include "backends/gpu/nvidia/trellis_stream.h"
#include "backends/gpu/tile/byte_mma.h"

// A thread block multiplies some blocks of one band of an EXL3 weight. Each warp has a strip, whose
// streams it reads straight from memory, and the inputs lie in shared memory.
namespace keel::gpu::nvidia {

inline constexpr int kTrellisWarps = kTrellisBlock / kStripRows;

static_assert(32 * kTrellisWarps == kRotationThreads);

// A warp's place in a piece. It keeps the L2 cache ahead.
class StripCursor {
 public:
  __device__ StripCursor(const TrellisShape& shape, const std::uint32_t* words, const Piece& piece)
      : block_words_(kTrellisBlock / kTrellisTileColumns * shape.tile_words()) {
    const int strip = thread_index() / 32;
    const std::uint32_t* panel = words +
                                 (piece.band * kTrellisWarps + strip) / 2 * shape.panel_words() +
                                 piece.first * block_words_;
    streams_ = panel + stream_offset(shape, strip);
    // Two warps share a panel, and the first lanes of one ask for a line each.
    const int word = thread_index() % 64 * 32;
    line_ = panel + word;
    unfetched_ = word < block_words_ ? piece.count : 0;
    for (int block = 0; block < kAhead; ++block) prefetch_next();
  }

  __device__ const std::uint32_t* streams() const { return streams_; }

  __device__ __forceinline__ void prefetch_next() {
    if (unfetched_-- > 0) prefetch_line(line_);
    line_ += block_words_;
  }

 private:
  static constexpr int kAhead = 2;

  int block_words_;
  int unfetched_;
  const std::uint32_t* streams_;
  const std::uint32_t* line_;
};

// Each kind of product adds a block of a strip to sums in mma()'s layout. It asks for the block's
// two streams in turn.

// Decodes weights to float16, for any number of picks.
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

  __device__ void finish(float (&)[kTiles][4]) const {}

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

// Gives mul1's hashes to the integer tensor cores as they are, which sum their bytes. That halves
// the instructions, but takes two of a tile's columns for a pick, and twice the steps.
class ByteProduct {
 public:
  __device__ ByteProduct(Codebook, int picks) : picks_(picks) {}

  // Until finish(), lane (g, t) holds pick t in sums 0 and 2.
  template <class Take, class Inputs>
  __device__ __forceinline__ void add(const Take& take_stream, const Inputs& inputs, int block,
                                      float (&sums)[1][4]) {
    const int lane = thread_index() % 32;
    const ByteBlock* blocks = inputs.take(block);
    const ByteBlock::Ends ends = blocks[inputs.place(lane % 4)].ends;
    const auto [first, second] = ends.starts;
    std::int32_t products[2][4] = {{first, 0, first, 0}, {second, 0, second, 0}};
    KEEL_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto stream = take_stream(half);
      // A step takes the next two of the lane's 16 columns.
      KEEL_UNROLL
      for (int step = 0; step < 8; ++step) {
        Words4& run = runs_[step / 2];
        if (step % 2 == 0 && lane / 8 < picks_) {
          run = blocks[inputs.place(lane / 8)].runs[half][step / 2][lane / 4 % 2][lane % 4];
        }
        const auto hash = [&](int offset) {
          return stream.hash(Codebook::mul1, step % 4 * 8 + step / 4 * 2 + offset, offset % 2 == 0);
        };
        mma_unsigned(products[half], {{hash(0), hash(4), hash(1), hash(5)}}, run.at[step % 2 * 2],
                     run.at[step % 2 * 2 + 1]);
      }
    }
    KEEL_UNROLL
    for (int i = 0; i < 4; i += 2) {
      // Each half is rounded as the sum of its two quarters would be.
      const auto whole = [i](const std::int32_t* own) {
        return static_cast<float>(own[i] + 256 * own[i + 1]);
      };
      sums[0][i] = fmaf(whole(products[0]) + whole(products[1]), ends.scale, sums[0][i]);
    }
  }

  __device__ __forceinline__ void finish(float (&sums)[1][4]) const {
    sums[0][1] = shuffle_xor(sums[0][0], 1);
    sums[0][3] = shuffle_xor(sums[0][2], 1);
  }

 private:
  int picks_;
  Words4 runs_[4] = {};  // lanes without a pick leave shared memory alone
};

// Each stream is loaded while the one before is decoded. A ByteProduct is too quick for that, and
// loads a whole block ahead.
template <class Product, class Inputs, int kTiles>
__device__ __forceinline__ void multiply_piece(const TrellisShape& shape, StripCursor strip,
                                               int blocks, const Inputs& inputs, int picks,
                                               float (&sums)[kTiles][4]) {
  Product product(shape.codebook, picks);
  visit_bits(shape.bits, [&](auto bits) {
    using Own = Stream<decltype(bits)::value>;
    const std::uint32_t* words = strip.streams();
    Own next[2] = {Own(words), Own(words + Own::kStride)};
    KEEL_NO_UNROLL
    for (int block = 0; block < blocks; ++block) {
      const std::uint32_t* own_words = words;
      words += block + 1 < blocks ? 2 * Own::kStride : 0;
      const auto take_stream = [&](int half) {
        const Own stream = next[half];
        if (std::is_same_v<Product, ByteProduct>) {
          next[half] = Own(words + half * Own::kStride);
        } else {
          next[1 - half] = Own(half == 0 ? own_words + Own::kStride : words);
        }
        return stream;
      };
      strip.prefetch_next();
      product.add(take_stream, inputs, block, sums);
    }
  });
  product.finish(sums);
}

}  // namespace keel::gpu::nvidia
