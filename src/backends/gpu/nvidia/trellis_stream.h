#pragma once

#include "backends/gpu/nvidia/expand.h"
#include "tensor/trellis.h"

// A warp decodes 16 rows by 64 columns of an EXL3 weight. Lane (g, t) takes the whole of stream g
// of tile t, so that every shift is a constant. Its operand i then has columns 2i, 2i + 1, 2i + 8
// and 2i + 9 of that tile.
namespace keel::gpu::nvidia {

// Where a lane's stream starts, in the first 64 columns of its strip's panel.
__device__ inline int stream_offset(const TrellisShape& shape, int strip) {
  const int lane = thread_index() % 32;
  return lane % 4 * shape.tile_words() + strip % 2 * 8 + lane / 4;
}

// Two float16, whose sum is the value in every codebook but mul1.
__device__ __forceinline__ std::uint32_t halves_of(std::uint32_t hash) {
  return mask_and_flip(hash, kHalfMask * 0x1'0001, kHalfFlip * 0x1'0001);
}

// The codebook's values of two hashes, as a pair of T.
template <class T, Codebook kCodebook>
__device__ __forceinline__ std::uint32_t pair_of(std::uint32_t first, std::uint32_t second) {
  constexpr bool kMul1 = kCodebook == Codebook::mul1;
  if constexpr (kMul1 && std::is_same_v<T, F16>) {
    // Each sum goes into the mantissa of 1,024. The constants are kMul1Slope and what goes with it.
    return fma_pair<F16>(pick_bytes(add_bytes(first, 0x6400), add_bytes(second, 0x6400), 0x5410),
                         0x1eee'1eee, 0xc931'c931);
  } else if constexpr (kMul1) {
    const auto value = [](std::uint32_t hash) {
      return fmaf(reinterpret_bits<float>(add_bytes(hash, 0x4b00'0000)), kMul1Slope,
                  kMul1Offset - 0x1p23F * kMul1Slope);
    };
    return round_pair<T>(value(first), value(second));
  } else {
    const auto value = [](std::uint32_t hash) {
      const std::uint32_t halves = halves_of(hash);
      return fma_pair<F16>(both_as(halves, false), 0x3c00'3c00, both_as(halves, true));
    };
    if constexpr (std::is_same_v<T, F16>) return pick_bytes(value(first), value(second), 0x5410);
    return round_pair<T>(widen(F16{static_cast<std::uint16_t>(value(first))}),
                         widen(F16{static_cast<std::uint16_t>(value(second))}));
  }
}

// A multiplier that is a constant of the code takes no register read, and those bound the loops.
template <int kBits, Codebook kCodebook>
class Stream {
 public:
  // From one 64 columns to the next.
  static constexpr int kStride = kBlockSteps * kTrellisStreams * kBits;

  // From a stream's first word to the last of the stream before it.
  __device__ static int before_offset() {
    return (kBits - 1) * kTrellisStreams + (threadIdx.x % 32 < 4 ? 7 : -1);
  }

  __device__ __forceinline__ Stream(const std::uint32_t* first, const std::uint32_t* before) {
    assume_global(first);
    assume_global(before);
    load(first, before);
  }
  __device__ __forceinline__ explicit Stream(const std::uint32_t* first)
      : Stream(first, first + before_offset()) {}

  __device__ __forceinline__ static Stream in_shared_memory(const std::uint32_t* first) {
    Stream stream;
    stream.load(first, first + before_offset());
    return stream;
  }

  // Step i of eight has columns 2i and 2i + 1 of the lane's 16, in rows g and g + 8, as an A
  // operand.
  __device__ __forceinline__ Words4 hashes(int step) const {
    const int first = step % 4 * 8 + step / 4 * 2;
    return {{hash(first), hash(first + 4), hash(first + 1), hash(first + 5)}};
  }

  template <class T>
  __device__ __forceinline__ Operands values() const {
    Operands operands;
    KEEL_UNROLL
    for (int i = 0; i < kStreamValues / 2; ++i) {
      operands.steps[i / 4].at[i % 2 * 2 + i / 2 % 2] =
          pair_of<T, kCodebook>(hash(2 * i), hash(2 * i + 1));
    }
    return operands;
  }

 private:
  Stream() = default;

  __device__ __forceinline__ void load(const std::uint32_t* first, const std::uint32_t* before) {
    KEEL_UNROLL
    for (int i = 0; i < kBits; ++i) words_[kBits - 1 - i] = first[i * kTrellisStreams];
    words_[kBits] = *before;
  }

  __device__ static constexpr int first_bit(int value) {
    return (kStreamValues - 1 - value) * kBits;
  }

  // The multiplier and the bit unit run side by side, and either can shift. The multiplier does
  // where the state lies within one word.
  __device__ __forceinline__ std::uint32_t hash(int value) const {
    const int bit = first_bit(value);
    const bool rises = 8 % kBits != 0 && bit % 8 != 0 && bit % 32 < 16;
    return (rises ? raised_state(bit) : state(bit)) * multiplier_of(kCodebook) +
           addend_of(kCodebook);
  }

  // States that are whole bytes apart share a shift, three to a window.
  __device__ __forceinline__ std::uint32_t state(int bit) const {
    const int byte = 8 % kBits == 0                   ? bit / 8 % 3
                     : bit % 8 == 0 && bit % 32 <= 16 ? bit % 32 / 8
                                                      : 0;
    const int start = bit - 8 * byte;
    const std::uint32_t window =
        shift_right(words_[start / 32], words_[start / 32 + 1], start % 32);
    // Masks keep the bit unit busy in the other codebooks, so the multiplier takes what it can.
    if (kCodebook != Codebook::mul1 && byte != 1) return take_half(window, byte == 2);
    return pick_bytes(window, 0, 0x4410 + 0x11 * byte);
  }

  __device__ __forceinline__ std::uint32_t raised_state(int bit) const {
    return pick_bytes(words_[bit / 32] << (16 - bit % 32), 0, 0x4432);
  }

  std::uint32_t words_[kBits + 1];  // from the last, and then the last of the stream before
};

// Calls `body` with the bits as a type. One kernel has all eight, which keeps the kernels few.
template <int kBits = 1, class Body>
__device__ __forceinline__ void visit_bits(int bits, const Body& body) {
  if constexpr (kBits < 8) {
    if (bits != kBits) return visit_bits<kBits + 1>(bits, body);
  }
  body(std::integral_constant<int, kBits>{});
}

// Calls `body` with the codebook as a type.
template <class Body>
auto visit_codebook(Codebook codebook, const Body& body) {
  using enum Codebook;
  if (codebook == plain) return body(std::integral_constant<Codebook, plain>{});
  if (codebook == mcg) return body(std::integral_constant<Codebook, mcg>{});
  return body(std::integral_constant<Codebook, mul1>{});
}

}  // namespace keel::gpu::nvidia
