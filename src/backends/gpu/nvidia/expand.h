#pragma once

#include "backends/gpu/tile/mma.h"
#include "backends/gpu/tile/strip.h"

// Turns a lane's codes into pairs of a 16-bit type T. Decode is bound by these instructions almost
// as much as by memory, so they work on pairs throughout, with no conversion.
namespace keel::gpu::nvidia {

// Multiplies across one block of weights, 16 columns each.
inline constexpr int kBlockSteps = kBlockColumns / 16;

// A lane's share of a strip as the A operands of those multiplies.
struct Operands {
  Words4 steps[kBlockSteps];
};

inline constexpr std::uint32_t kMinusZeros = 0x80008000;

template <class T>
__device__ std::uint32_t multiply_pair(std::uint32_t a, std::uint32_t b) {
  return fma_pair<T>(a, b, kMinusZeros);
}

// A code is a number as it stands: in float16 once it is set into the mantissa of 1,024, and in
// bfloat16 as so many times 2^-133. One exact multiply-add then takes off its zero, and leaves it
// kShrink times too small. Constants are for a code in a half's lowest bits, and then for one that
// is four bits up, which spares a lower row's codes their shift.
template <class T>
struct Counting {
  static constexpr bool kHalves = std::is_same_v<T, F16>;
  static constexpr std::uint32_t kBias = kHalves ? 0x6400'6400 : 0;
  static constexpr std::uint32_t kFactors = kHalves ? 0x2c00'3c00 : 0x7d00'7f00;
  static constexpr float kShrink = kHalves ? 1 : 64;

  // The addends for an upper and a lower row's zeros.
  __device__ static std::uint32_t addends(std::uint32_t biased_zeros) {
    return fma_pair<T>(biased_zeros, both_as(kFactors, false) | kMinusZeros,
                       kHalves ? 0x6380'0000 : kMinusZeros);
  }
};

// Two neighbouring e4m3 bytes of a word. They are 2^8 times too small in float16, and 2^120 in
// bfloat16.
template <class T>
__device__ std::uint32_t spread_e4m3(std::uint32_t word, bool high) {
  const std::uint32_t signed_halves = pick_bytes(word, 0, high ? 0xb3a2 : 0x9180);
  return std::is_same_v<T, F16> ? signed_halves << 7 & 0xbf80'bf80
                                : signed_halves << 4 & 0x87f0'87f0;
}

// What a lane's numbers are multiplied by at each step, and what is then added. Each pair is the
// upper row's and the lower row's.
template <class T>
struct StepScales {
  std::uint32_t scales[kBlockSteps];
  std::uint32_t mins[kBlockSteps];

  template <WeightFormat kFormat>
  __device__ __forceinline__ explicit StepScales(const StripLane<kFormat>& lane) {
    constexpr Coding kCoding = coding_of(kFormat);
    constexpr ScaleRecord kRecord(kFormat);
    constexpr int kRun = kCoding.step_columns() / 2;  // of a lane's values, which share a scale
    constexpr float kGrowth = kCoding.numbers != Numbers::e4m3 ? Counting<T>::kShrink
                              : Counting<T>::kHalves           ? E4M3::kHalfRatio
                                                               : 1;
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; ++step) {
      const int value = 8 * step / kRun * kRun;
      if (value != 8 * step) {
        scales[step] = scales[value / 8];
        mins[step] = mins[value / 8];
        continue;
      }
      mins[step] = kMinusZeros;
      if constexpr (Counting<T>::kHalves && kCoding.scale == ScaleType::f16) {
        scales[step] = stepped(lane, kRecord.scales, kRecord.steps, value);
        if (kCoding.has_min) mins[step] = stepped(lane, kRecord.mins, kRecord.min_steps, value);
      } else {
        scales[step] = round_pair<T>(lane.scale(value) * kGrowth, lane.scale(value + 2) * kGrowth);
      }
    }
  }

 private:
  template <WeightFormat kFormat>
  __device__ __forceinline__ static std::uint32_t stepped(const StripLane<kFormat>& lane,
                                                          ScaleRecord::Field shared,
                                                          ScaleRecord::Field steps, int value) {
    const std::uint32_t pair = lane.record_word(shared.at(value));
    if (steps.entries == 0) return pair;
    const int at = steps.at(value);
    const std::uint32_t biased =
        pick_bytes(lane.record_word(at) ^ 0x8080'8080, 0x64, at % 4 == 0 ? 0x4140 : 0x4342);
    return multiply_pair<F16>(pair, fma_pair<F16>(biased, 0x3c00'3c00, 0xe480'e480));
  }
};

// Four codes in the low half of `codes`, as iq4's numbers plus 128.
__device__ __forceinline__ std::uint32_t look_up(std::uint32_t codes, std::uint32_t halves) {
  constexpr std::uint64_t kLow = table_half(Numbers::iq4, false) ^ 0x8080'8080'8080'8080;
  constexpr std::uint64_t kHigh = table_half(Numbers::iq4, true) ^ 0x8080'8080'8080'8080;
  return pick_bytes(pick_bytes(kLow & 0xffff'ffff, kLow >> 32, codes),
                    pick_bytes(kHigh & 0xffff'ffff, kHigh >> 32, codes), halves);
}

// The numbers of one step, less their zeros, and too small by what StepScales makes up for.
template <class T, WeightFormat kFormat>
__device__ __forceinline__ Words4 numbers_of(const StripLane<kFormat>& lane, int step) {
  using C = Counting<T>;
  constexpr Coding kCoding = coding_of(kFormat);
  Words4 pairs;
  if constexpr (kCoding.numbers == Numbers::e4m3) {
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      pairs.at[i] = spread_e4m3<T>(lane.word_of(8 * step + 2 * i), i % 2 == 1);
      if (!C::kHalves) pairs.at[i] = multiply_pair<T>(pairs.at[i], 0x7b80'7b80);
    }
  } else if constexpr (kCoding.numbers == Numbers::e2m1) {
    // Below the lowest bits of an exponent, a code is its value times 2^-14, or 2^-126.
    constexpr int kPlace = C::kHalves ? 9 : 6;
    const std::uint32_t word = lane.word_of(8 * step);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int up = kPlace - 4 * i;
      const std::uint32_t tiny =
          mask_and_set(up >= 0 ? word << up : word >> -up, 0x0007'0007 << kPlace,
                       word << (12 - 4 * i) & kMinusZeros);
      pairs.at[i] = multiply_pair<T>(tiny, C::kHalves ? 0x7800'7800 : 0x7c00'7c00);
    }
  } else if constexpr (kCoding.numbers == Numbers::iq4) {
    const std::uint32_t word = lane.word_of(8 * step);
    const std::uint32_t codes = word & 0x7777'7777;
    const std::uint32_t halves = mask_and_set(word >> 1, 0x4444'4444, 0x3210'3210);
    const std::uint32_t even = look_up(codes, halves);
    const std::uint32_t odd = look_up(codes >> 16, halves >> 16);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t both = pick_bytes(even, odd, i < 2 ? 0x5410 : 0x7632);
      pairs.at[i] =
          fma_pair<T>(pick_bytes(both, C::kBias >> 8, i % 2 == 0 ? 0x4240 : 0x4341),
                      both_as(C::kFactors, false), C::kHalves ? 0xe480'e480 : 0xc000'c000);
    }
  } else {
    constexpr int kHighBits = high_bits(kFormat);
    std::uint32_t zeros = C::kBias + kCoding.middle() * 0x1'0001;
    if constexpr (kCoding.has_zero) {
      constexpr ScaleRecord kRecord(kFormat);
      const int at = kRecord.zeros.at(8 * step);
      zeros = pick_bytes(lane.record_word(at), C::kBias >> 8, at % 4 == 0 ? 0x4140 : 0x4342);
    }
    const std::uint32_t addends = C::addends(zeros);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int upper = 8 * step + i / 2 * 4;
      const int up = i % 2 * 4;
      std::uint32_t codes =
          mask_and_set(lane.word_of(upper) >> shift_in_word(4, upper), 0x000f'000f << up, C::kBias);
      if constexpr (kHighBits > 0) {
        const std::uint32_t high = lane.high.at[upper * kHighBits / 32];
        const int shift = shift_in_word(kHighBits, upper);
        codes = mask_and_set(shift < 4 ? high << (4 - shift) : high >> (shift - 4),
                             (kHighBits == 1 ? 0x0010'0010 : 0x0030'0030) << up, codes);
      }
      pairs.at[i] = fma_pair<T>(codes, both_as(C::kFactors, up > 0), both_as(addends, up > 0));
    }
  }
  return pairs;
}

template <class T, WeightFormat kFormat>
__device__ __forceinline__ Operands expand(const StripLane<kFormat>& lane,
                                           const StepScales<T>& by) {
  Operands operands;
  KEEL_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    const Words4 numbers = numbers_of<T>(lane, step);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      operands.steps[step].at[i] = fma_pair<T>(numbers.at[i], both_as(by.scales[step], i % 2 == 1),
                                               both_as(by.mins[step], i % 2 == 1));
    }
  }
  return operands;
}

// The formats that expand() takes. bfloat16 has no room for wider codes, and a min, which cancels
// much of a product, would magnify the rounding of its scales.
template <class T, WeightFormat kFormat>
inline constexpr bool kExpandsInPairs =
    coding_of(kFormat).numbers != Numbers::counted ||
    (std::is_same_v<T, F16> ? coding_of(kFormat).bits < 8
                            : coding_of(kFormat).bits == 4 && !coding_of(kFormat).has_min);

}  // namespace keel::gpu::nvidia
