#pragma once

#include "backends/cpu/simd/trellis_shorts.h"

// EXL3 with two values to a lane, for AVX-512 with VBMI2.
namespace keel::cpu {
namespace {

using U16 = std::uint16_t __attribute__((vector_size(64)));

// What unrounded_value() makes of half a hash, in steps of 2^-13, is its mantissa times a
// signed power of two that its top six bits look up.
inline U16 mantissas_of(U16 halves) {
  // A mask and then a flip. g++ 12 would copy a constant for the result to replace.
  asm("vpternlogd $0x6a, %2, %1, %0"
      : "+v"(halves)
      : "v"(U16{} + 0x3ff), "v"(U16{} + ((kHalfFlip & 0x3ff) | 0x400)));
  return halves;
}

constexpr std::int8_t power_of(std::uint32_t top) {
  return static_cast<std::int8_t>((top < 32 ? 1 : -1) * (1 << (top ^ kHalfFlip >> 10) % 4));
}

inline U16 steps_of(U16 halves) {
  static constexpr auto kPowers = [] {
    std::array<std::int8_t, 64> powers{};
    for (std::uint32_t top = 0; top < 64; ++top) powers[top] = power_of(top);
    return powers;
  }();
  constexpr __mmask64 kLowBytes = 0x5555'5555'5555'5555;
  const __m512i top = _mm512_srai_epi16(raw(halves), 10);
  const __m512i power =
      _mm512_mask_permutexvar_epi8(top, kLowBytes, top, load<__m512i>(kPowers.data()));
  return mantissas_of(halves) * bits_as<U16>(power);
}

// These make the integers that stand for values from the two halves of their hashes.
struct SumOfBytes {
  static constexpr float kStep = kMul1Slope;

  static U32 of(U16 low, U16 high) {
    return add_byte_pairs(bits_as<U32>(low)) + add_byte_pairs(bits_as<U32>(high));
  }
};

struct SumOfSteps {
  static constexpr float kStep = 0x1p-13F;

  static U32 of(U16 low, U16 high) { return bits_as<U32>(steps_of(low) + steps_of(high)); }
};

// Needs AVX512-FP16, whose intrinsics not every compiler has. The flip raises each exponent by 12,
// which is as far as a flip can.
struct SumOfFloats {
  static constexpr float kStep = 0x1p-12F;

  static U32 of(U16 low, U16 high) {
    asm("vpternlogd $0x6a, %3, %2, %0\n"
        "vpternlogd $0x6a, %3, %2, %1\n"
        "vaddph %1, %0, %0\n"
        "vcvtph2w %0, %0"
        : "+&v"(low), "+&v"(high)
        : "v"(U16{} + std::uint16_t{kHalfMask}),
          "v"(U16{} + std::uint16_t{kHalfFlip + (12 << 10)}));
    return bits_as<U32>(low);
  }
};

template <Codebook kCodebook, class Sum>
inline U32 values_of(U16 states) {
  constexpr auto kLow = static_cast<std::uint16_t>(multiplier_of(kCodebook));
  constexpr auto kHigh = static_cast<std::uint16_t>(multiplier_of(kCodebook) >> 16);
  U16 low = states * kLow;
  U16 high = states * kHigh + bits_as<U16>(_mm512_mulhi_epu16(raw(states), raw(U16{} + kLow)));
  if constexpr (constexpr std::uint32_t kAddend = addend_of(kCodebook); kAddend != 0) {
    const U16 addend = U16{} + static_cast<std::uint16_t>(kAddend);
    low += addend;
    high += static_cast<std::uint16_t>(kAddend >> 16);
    const __mmask32 carries = _mm512_cmplt_epu16_mask(raw(low), raw(addend));
    high = bits_as<U16>(_mm512_mask_add_epi16(raw(high), carries, raw(high), raw(U16{} + 1)));
  }
  return Sum::of(low, high);
}

// A word of every stream. Word -1 is the last of the stream before.
template <int kBits>
inline __m512i stream_words(const std::uint32_t* tile, int index) {
  const U32 words = load<U32>(tile + (index + kBits) % kBits * kTrellisStreams);
  return raw(index < 0 ? rotate_eights(words) : words);
}

// One instruction cuts two states from the stream. A hash is then two halves, in two vectors.
template <Codebook kCodebook, class Sum>
struct HalfHashes {
  static constexpr float kStep = Sum::kStep;

  // Calls use(value, pairs) with the integers of each even value and the next, side by side.
  template <int kBits, class Use>
  [[gnu::always_inline]] static void for_pairs(const std::uint32_t* tile, const Use& use) {
    // So many pairs of states lie within 32 bits.
    constexpr int kWindowPairs = (16 / kBits + 1) / 2;
#pragma GCC unroll 16
    for (int value = 0; value < kStreamValues; value += 2) {
      const int last = std::min(round_up(value + 1, 2 * kWindowPairs), kStreamValues);
      const int end = last * kBits;
      const __m512i own = stream_words<kBits>(tile, (end - 1) / 32);
      const __m512i window = end % 32 == 0
                                 ? own
                                 : _mm512_shrdv_epi32(own, stream_words<kBits>(tile, end / 32 - 1),
                                                      raw(U32{} + (32 - end % 32)));
      // Where each byte begins, in a pair of lanes.
      const int second = (last - value - 2) * kBits;
      const std::uint64_t starts = 0x2820'2820'0800'0800 + 0x0101'0101'0101'0101ULL * second +
                                   0x0000'0101'0000'0101ULL * kBits;
      const auto states = bits_as<U16>(_mm512_maskz_multishift_epi64_epi8(
          ~__mmask64{0}, _mm512_set1_epi64(static_cast<std::int64_t>(starts)), window));
      use(value, values_of<kCodebook, Sum>(states));
    }
  }
};

// What kShortProducts takes, from something that has for_pairs().
template <class Source>
struct PairedValues {
  static constexpr float kStep = Source::kStep;

  struct OneRow {
    explicit OneRow(const ShortBlock& input) : codes(input.codes) {}

    template <int kBits>
    [[gnu::always_inline]] void add_dots(const std::uint32_t* tile, Dots& dots) const {
      U32 sums[2] = {dots.low, dots.high};
      for (int first = 0; first < kTrellisBlock; first += kTrellisTileColumns) {
        prefetch_tiles(tile, kBits);
        Source::template for_pairs<kBits>(tile, [&](int value, U32 pairs) {
          U32& sum = sums[value / 4 % 2];
          sum = add_short_products(sum, pairs, splat_quad(codes + first + trellis_column(value)));
        });
        tile += kBits * kTrellisStreams;
      }
      dots.low = sums[0];
      dots.high = sums[1];
    }

    const std::int16_t* codes;
  };

  static void decode(const TrellisShape& shape, const std::uint32_t* tile, Dots* dots) {
    with_constant<8>(shape.bits, [&]<int kBits> {
      for (int first = 0; first < kTrellisBlock; first += kTrellisTileColumns) {
        prefetch_tiles(tile, kBits);
        Source::template for_pairs<kBits>(tile, [&](int value, U32 pairs) {
          Dots& own = dots[(first + trellis_column(value)) / 2];
          (value / 4 % 2 == 0 ? own.low : own.high) = pairs;
        });
        tile += kBits * kTrellisStreams;
      }
    });
  }
};

template <Codebook kCodebook, class Sum>
using PairedHalves = PairedValues<HalfHashes<kCodebook, Sum>>;

}  // namespace
}  // namespace keel::cpu
