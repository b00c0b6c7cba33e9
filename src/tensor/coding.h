#pragma once

#include "tensor/e4m3.h"
#include "tensor/weight_format.h"

// What the bits of a quantized format mean. A row is cut into blocks, in which
//
//   value = scale * step * (number(code) - zero) + min * min_step
//
// A block has one scale, and perhaps one min or one zero. Steps are signed bytes, each for an equal
// run of the block; where there are none, they count as 1. Kernels are written against this
// description rather than for each format.
namespace keel {

enum class Numbers {
  counted,  // 8 bits are signed; fewer count from 0 with a min or a zero, or else from the middle
  iq4,
  e2m1,  // doubled, which makes them integers
  e4m3,  // never NaN
};

enum class ScaleType { f16, f32, e8m0 };

struct Coding {
  int bits = 0;
  Numbers numbers = Numbers::counted;
  int columns = kQuantGroup;
  ScaleType scale = ScaleType::f16;
  int steps = 0;
  bool has_min = false;   // in float16
  bool has_zero = false;  // a signed byte

  KEEL_HOST_DEVICE constexpr int groups() const { return columns / kQuantGroup; }
  KEEL_HOST_DEVICE constexpr int min_steps() const { return has_min ? steps : 0; }
  KEEL_HOST_DEVICE constexpr int step_columns() const {
    return steps > 0 ? columns / steps : columns;
  }
  KEEL_HOST_DEVICE constexpr bool has_table() const {
    return numbers == Numbers::iq4 || numbers == Numbers::e2m1;
  }
  // What a counted code is less than its number.
  KEEL_HOST_DEVICE constexpr int middle() const {
    return bits == 8 || has_min || has_zero || numbers != Numbers::counted ? 0 : 1 << (bits - 1);
  }

  // Where a block's fields lie on the host, after its scale. int8, int4, int4_min, iq4 and mxfp4
  // thus have the bytes of GGUF's Q8_0, Q4_0, Q4_1, IQ4_NL and MXFP4.
  KEEL_HOST_DEVICE constexpr int scale_bytes() const {
    return scale == ScaleType::f32 ? 4 : scale == ScaleType::f16 ? 2 : 1;
  }
  KEEL_HOST_DEVICE constexpr int min_at() const { return scale_bytes(); }
  KEEL_HOST_DEVICE constexpr int steps_at() const { return min_at() + (has_min ? 2 : 0); }
  KEEL_HOST_DEVICE constexpr int min_steps_at() const { return steps_at() + steps; }
  KEEL_HOST_DEVICE constexpr int zero_at() const { return min_steps_at() + min_steps(); }
  // A group of 8-bit codes is in plain order. Otherwise its byte i holds the low four bits of codes
  // i and i + 16, and words of the higher bits follow: see high_byte().
  KEEL_HOST_DEVICE constexpr int codes_at(int group = 0) const {
    return zero_at() + (has_zero ? 1 : 0) + group * bits * kQuantGroup / 8;
  }
  KEEL_HOST_DEVICE constexpr int bytes() const { return codes_at(groups()); }

  // Which byte of its group holds the higher bits of a code, and from which bit. Four neighbouring
  // codes have the same bits of a word's four bytes, so that one mask extracts them.
  KEEL_HOST_DEVICE constexpr int high_byte(int i) const {
    return kQuantGroup / 2 + i / 4 * (bits - 4) / 8 * 4 + i % 4;
  }
  KEEL_HOST_DEVICE constexpr int high_shift(int i) const { return i / 4 * (bits - 4) % 8; }
};

// A float format has nothing but its bits.
KEEL_HOST_DEVICE constexpr Coding coding_of(WeightFormat format) {
  // GGUF's K formats share a scale among 256 columns. Half of that still lets whole heads move.
  constexpr int kLong = 128;
  switch (format) {
    case WeightFormat::f32: return {.bits = 32, .columns = 1};
    case WeightFormat::f16:
    case WeightFormat::bf16: return {.bits = 16, .columns = 1};
    case WeightFormat::int8: return {.bits = 8};
    case WeightFormat::int4: return {.bits = 4};
    case WeightFormat::int8_zero: return {.bits = 8, .scale = ScaleType::f32, .has_zero = true};
    case WeightFormat::int4_zero: return {.bits = 4, .has_zero = true};
    case WeightFormat::int4_min: return {.bits = 4, .has_min = true};
    case WeightFormat::int5_min: return {.bits = 5, .has_min = true};
    case WeightFormat::int4_k: return {.bits = 4, .columns = kLong, .steps = 4, .has_min = true};
    case WeightFormat::int5_k: return {.bits = 5, .columns = kLong, .steps = 4, .has_min = true};
    case WeightFormat::int6_k: return {.bits = 6, .columns = kLong, .steps = 8};
    case WeightFormat::iq4: return {.bits = 4, .numbers = Numbers::iq4};
    case WeightFormat::iq4_k:
      return {.bits = 4, .numbers = Numbers::iq4, .columns = kLong, .steps = 4};
    case WeightFormat::mxfp4:
      return {.bits = 4, .numbers = Numbers::e2m1, .scale = ScaleType::e8m0};
    case WeightFormat::fp8: break;
  }
  return {.bits = 8, .numbers = Numbers::e4m3, .columns = 64, .scale = ScaleType::f32};
}

// Whether the codes are integers of four bits.
KEEL_HOST_DEVICE constexpr bool is_int4(WeightFormat format) {
  return coding_of(format).bits == 4 && coding_of(format).numbers == Numbers::counted;
}

// Eight of a table's sixteen numbers, as signed bytes from the low end.
KEEL_HOST_DEVICE constexpr std::uint64_t table_half(Numbers numbers, bool upper) {
  if (numbers == Numbers::iq4) return upper ? 0x7159453526190d01 : 0xf6eaddcfbfad9881;
  return upper ? 0xf4f8fafcfdfeff00 : 0x0c08060403020100;
}

// For all but e4m3.
KEEL_HOST_DEVICE constexpr int number_of(const Coding& coding, unsigned code) {
  if (coding.has_table()) {
    return static_cast<std::int8_t>(table_half(coding.numbers, code >= 8) >> code % 8 * 8);
  }
  return coding.bits == 8 ? static_cast<std::int8_t>(code)
                          : static_cast<int>(code) - coding.middle();
}

// Half of 2^(byte - 127), for e2m1's doubled numbers. The two smallest would be subnormal, and are
// 0.
struct E8M0 {
  std::uint8_t bits;
};

KEEL_HOST_DEVICE inline float to_float(E8M0 scale) {
  return reinterpret_bits<float>(scale.bits == 0 ? 0U : (scale.bits - 1U) << 23);
}

template <ScaleType kType>
using ScaleOf = std::conditional_t<kType == ScaleType::f32, float,
                                   std::conditional_t<kType == ScaleType::f16, F16, E8M0>>;

}  // namespace keel
