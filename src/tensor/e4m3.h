#pragma once

#include "tensor/half.h"

// The 8-bit float with four bits of exponent and three of mantissa. It has no infinity, and only
// the magnitude of all ones is NaN.
namespace keel {

struct E4M3 {
  static constexpr float kLargest = 448;
  // How many times too small the result of as_half() is.
  static constexpr float kHalfRatio = 256;

  std::uint8_t bits;

  KEEL_HOST_DEVICE bool is_nan() const { return (bits & 0x7f) == 0x7f; }
  // For all but NaN, subnormals included.
  KEEL_HOST_DEVICE F16 as_half() const {
    return {static_cast<std::uint16_t>((bits & 0x80) << 8 | (bits & 0x7f) << 7)};
  }
};

KEEL_HOST_DEVICE inline float to_float(E4M3 value) {
  return to_float(value.is_nan() ? F16{0x7fff} : value.as_half()) * E4M3::kHalfRatio;
}

// To the nearest, ties to even. Whatever lies beyond the largest value becomes that, NaN too.
template <>
KEEL_HOST_DEVICE inline E4M3 from_float<E4M3>(float value) {
  constexpr std::uint32_t kLargestBits = 0x43e00000;
  const auto bits = reinterpret_bits<std::uint32_t>(value);
  const std::uint32_t whole = bits & 0x7fffffffU;
  const std::uint32_t magnitude = whole < kLargestBits ? whole : kLargestBits;
  const std::uint32_t normal = (magnitude - (120U << 23) + 0x7ffffU + (magnitude >> 20 & 1U)) >> 20;
  // Floats near 2^14 are 2^-9 apart, as the subnormals are, so the addition does the rounding.
  const auto subnormal =
      reinterpret_bits<std::uint32_t>(reinterpret_bits<float>(magnitude) + 0x1p14F) & 0xfU;
  return {static_cast<std::uint8_t>((bits >> 24 & 0x80U) |
                                    (magnitude >= 121U << 23 ? normal : subnormal))};
}

}  // namespace keel
