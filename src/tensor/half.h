#pragma once

#include <cstdint>

#include "base/portable.h"

// The 16-bit float types, as stored bits. Conversions round to nearest, ties to even, exactly as
// the hardware's own do.
namespace keel {

struct F16 {
  std::uint16_t bits;
};

struct BF16 {
  std::uint16_t bits;
};

template <class To, class From>
KEEL_HOST_DEVICE inline To reinterpret_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

KEEL_HOST_DEVICE inline float to_float(float value) { return value; }

KEEL_HOST_DEVICE inline float to_float(BF16 value) {
  return reinterpret_bits<float>(std::uint32_t{value.bits} << 16);
}

KEEL_HOST_DEVICE inline float to_float(F16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = (value.bits & 0x7fffU) << 13;
  if (magnitude >= 0x7c00U << 13) return reinterpret_bits<float>(sign | 0x7f800000U | magnitude);
  if (magnitude >= 0x0400U << 13) return reinterpret_bits<float>(sign | (magnitude + (112U << 23)));
  const float subnormal = static_cast<float>(value.bits & 0x3ffU) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

template <class T>
KEEL_HOST_DEVICE T from_float(float value);

template <>
KEEL_HOST_DEVICE inline float from_float<float>(float value) {
  return value;
}

template <>
KEEL_HOST_DEVICE inline BF16 from_float<BF16>(float value) {
  const auto bits = reinterpret_bits<std::uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return {0x7fff};
  return {static_cast<std::uint16_t>((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16)};
}

template <>
KEEL_HOST_DEVICE inline F16 from_float<F16>(float value) {
  const auto bits = reinterpret_bits<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  std::uint32_t result = 0;
  if (magnitude > 0x7f800000U) {
    result = 0x7fff;
  } else if (magnitude >= 0x477ff000U) {  // 65520 and up round to infinity
    result = 0x7c00;
  } else if (magnitude >= 113U << 23) {
    result = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  } else {
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
    result = reinterpret_bits<std::uint32_t>(reinterpret_bits<float>(magnitude) + 0.5F) & 0x7ffU;
  }
  return {static_cast<std::uint16_t>((bits >> 16 & 0x8000U) | result)};
}

}  // namespace keel
