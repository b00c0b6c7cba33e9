#pragma once

#include "backends/gpu/tile/simt.h"
#include "backends/gpu/weight_layout.h"

namespace keel::gpu {

// One lane's share of a strip of packed weights, in registers.
template <WeightFormat kFormat>
struct StripLane {
  static constexpr int kBits = value_bits(kFormat);

  struct alignas(8) Scales {
    F16 at[4];
  };

  Words4 pieces[kBits / 4];
  Scales scales;

  // `block` may be in shared memory.
  __device__ StripLane(const std::byte* block, int strip, int lane) {
    const std::byte* first = block + strip * strip_bytes(kFormat) + lane * 16;
    KEEL_UNROLL
    for (int i = 0; i < kBits / 4; ++i) {
      pieces[i] = *reinterpret_cast<const Words4*>(first + i * kPieceStride);
    }
    if constexpr (has_scales(kFormat)) {
      scales = *reinterpret_cast<const Scales*>(block + scale_offset(kFormat, strip, lane));
    }
  }

  __device__ std::uint32_t word_of(int value) const {
    const int word = value * kBits / 32;
    return pieces[word / 4].at[word % 4];
  }

  // Exact in every format.
  __device__ float operator[](int value) const {
    const std::uint32_t bits = word_of(value) >> shift_in_word(kFormat, value);
    if constexpr (kFormat == WeightFormat::f32) {
      return reinterpret_bits<float>(bits);
    } else if constexpr (has_scales(kFormat)) {
      // A code set into the mantissa of 2^23 is cheaper than an integer conversion.
      const auto biased = reinterpret_bits<float>((bits & ((1U << kBits) - 1)) | 0x4b000000U);
      return (biased - (0x1p23F + (1 << (kBits - 1)))) * widen(scales.at[scale_of(value)]);
    } else {
      using Half = std::conditional_t<kFormat == WeightFormat::f16, F16, BF16>;
      return widen(Half{static_cast<std::uint16_t>(bits)});
    }
  }
};

}  // namespace keel::gpu
