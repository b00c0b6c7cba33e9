#pragma once

#include "backends/cpu/simd/trellis_pairs.h"

// EXL3 for AMD's Zen, with the bits of trellis_pairs.h. There a whole hash is one multiply, and a
// lookup in two vectors is as cheap as one in one, but cutting out bytes takes a multiplier's turn.
namespace keel::cpu {
namespace {

template <Codebook kCodebook, int kBits>
[[gnu::always_inline]] inline U32 states_at(const std::uint32_t* tile, int value) {
  constexpr __mmask64 kLowHalves = 0x3333'3333'3333'3333;
  const int word = ((value + 1) * kBits - 1) / 32;
  int shift = 32 * (word + 1) - (value + 1) * kBits;
  __m512i window = stream_words<kBits>(tile, word);
  if (shift > 16) {
    window = _mm512_shrdi_epi32(window, stream_words<kBits>(tile, word - 1), 16);
    shift -= 16;
  }
  // mul1 leaves the multipliers no turn to spare.
  if (kCodebook != Codebook::mul1 && shift % 8 != 0) {
    return bits_as<U32>(_mm512_maskz_multishift_epi64_epi8(
        kLowHalves, _mm512_set1_epi64(0x2820'0000'0800 + 0x0101'0000'0101 * shift), window));
  }
  // States that are a byte apart share a shift.
  if (shift == 8 || (shift / 8 == 1 && 8 % kBits == 0)) {
    return bits_as<U32>(
        _mm512_maskz_shuffle_epi8(kLowHalves, raw(bits_as<U32>(window) >> (shift - 8)),
                                  _mm512_set4_epi32(0x0e0d, 0x0a09, 0x0605, 0x0201)));
  }
  return bits_as<U32>(window) >> shift & 0xffffU;
}

// Calls use(value, hashes) for each value. Hashing some way ahead keeps the core's queues from
// filling with instructions that wait.
template <Codebook kCodebook, int kBits, class Use>
[[gnu::always_inline]] inline void for_hashes(const std::uint32_t* tile, const Use& use) {
  constexpr int kAhead = 6;
  U32 hashes[kStreamValues];
#pragma GCC unroll 64
  for (int value = 0; value < kStreamValues + kAhead; ++value) {
    if (value < kStreamValues) {
      hashes[value] = states_at<kCodebook, kBits>(tile, value) * multiplier_of(kCodebook) +
                      addend_of(kCodebook);
      asm volatile("" : "+v"(hashes[value]));
    }
    if (value >= kAhead) use(value - kAhead, hashes[value - kAhead]);
  }
}

// mul1's sums of bytes: the second of a pair is moved up, and the first is added to it.
struct SummedHashes {
  static constexpr float kStep = kMul1Slope;

  template <int kBits, class Use>
  [[gnu::always_inline]] static void for_pairs(const std::uint32_t* tile, const Use& use) {
    const U32 ones = U32{} + 0x0101'0101;
    U32 first{};
    for_hashes<Codebook::mul1, kBits>(tile, [&](int value, U32 hashes) {
      if (value % 2 == 0) {
        first = hashes;
      } else {
        const U32 second = add_nibble_products(U32{}, hashes, ones) << 16;
        use(value - 1, add_nibble_products(second, first, ones));
      }
    });
  }
};

// In the other codebooks, half a hash is a mantissa times a signed power of two. For one row it
// looks up the input times that power, so only the mantissa is left to multiply by.
template <Codebook kCodebook>
struct LookedUpInputs : PairedHalves<kCodebook, SumOfSteps> {
  struct OneRow {
    explicit OneRow(const ShortBlock& input) {
      const U16 columns = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3,
                           4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7};
      constexpr std::array<std::int16_t, 4> kPowers{power_of(0), power_of(1), power_of(2),
                                                    power_of(3)};
      const auto powers = bits_as<U16>(_mm512_set1_epi64(std::bit_cast<std::int64_t>(kPowers)));
      for (int first = 0; first < kTrellisBlock; first += 32) {
        const __m512i codes = load<__m512i>(input.codes + first);
#pragma GCC unroll 4
        for (std::uint16_t i = 0; i < 32; i += 8) {
          const U16 own = bits_as<U16>(_mm512_permutexvar_epi16(raw(columns + i), codes)) * powers;
          _mm512_store_si512(times[0] + first + i, raw(own));
          _mm512_store_si512(times[1] + first + i, raw(-own));
        }
      }
    }

    template <int kBits>
    [[gnu::always_inline]] void add_dots(const std::uint32_t* tile, Dots& dots) const {
      U32 sums[2][2] = {{dots.low}, {dots.high}};
      for (int first = 0; first < kTrellisBlock; first += kTrellisTileColumns) {
        prefetch_tiles(tile, kBits);
        for_hashes<kCodebook, kBits>(tile, [&](int value, U32 hashes) {
          const int column = first + trellis_column(value);
          const auto halves = bits_as<U16>(hashes);
          const __m512i inputs =
              _mm512_permutex2var_epi16(_mm512_set1_epi64(times[0][column]), raw(halves >> 10),
                                        _mm512_set1_epi64(times[1][column]));
          U32& sum = sums[value / 4 % 2][value % 2];
          sum = add_short_products(sum, bits_as<U32>(inputs), bits_as<U32>(mantissas_of(halves)));
        });
        tile += kBits * kTrellisStreams;
      }
      dots.low = sums[0][0] + sums[0][1];
      dots.high = sums[1][0] + sums[1][1];
    }

    // By sign and column, the code times each of the four powers.
    alignas(kCacheLineBytes) std::int64_t times[2][kTrellisBlock];
  };
};

}  // namespace
}  // namespace keel::cpu
