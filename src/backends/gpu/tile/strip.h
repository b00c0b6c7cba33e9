#pragma once

#include "backends/gpu/tile/simt.h"
#include "backends/gpu/weight_layout.h"

namespace keel::gpu {

// So many bytes, which move in as few instructions as their size allows.
template <class T, int kBytes>
struct alignas(kBytes % 16 == 0  ? 16
               : kBytes % 8 == 0 ? 8
                                 : 4) Bundle {
  T at[kBytes > 0 ? kBytes / sizeof(T) : 1];
};

// One lane's share of a strip of packed weights, in registers.
template <WeightFormat kFormat>
struct StripLane {
  static constexpr int kBits = value_bits(kFormat);
  static constexpr int kHighBits = high_bits(kFormat);
  using High = Bundle<std::uint32_t, 4 * kHighBits>;
  using Record = Bundle<std::uint32_t, ScaleRecord(kFormat).bytes()>;

  Words4 pieces[kBits / 4];
  High high;
  Record record;

  // `block` may be in shared memory.
  __device__ StripLane(const std::byte* block, int strip, int lane) {
    const std::byte* first = block + piece_offset<kFormat>(strip, lane);
    KEEL_UNROLL
    for (int i = 0; i < kBits / 4; ++i) {
      pieces[i] = *reinterpret_cast<const Words4*>(first + i * kPieceStride);
    }
    if constexpr (kHighBits > 0) {
      high = *reinterpret_cast<const High*>(block + high_offset<kFormat>(strip, lane));
    }
    if constexpr (is_quantized(kFormat)) {
      record = *reinterpret_cast<const Record*>(block + record_offset<kFormat>(strip, lane));
    }
  }

  __device__ std::uint32_t word_of(int value) const {
    const int word = value * kBits / 32;
    return pieces[word / 4].at[word % 4];
  }

  // These two have their steps in them.
  __device__ float scale(int value) const {
    constexpr Coding kCoding = coding_of(kFormat);
    constexpr ScaleRecord kRecord(kFormat);
    const int at = kRecord.scales.at(value);
    if constexpr (kCoding.scale == ScaleType::f32) {
      return reinterpret_bits<float>(record_word(at));
    } else if constexpr (kCoding.scale == ScaleType::e8m0) {
      return to_float(E8M0{static_cast<std::uint8_t>(byte_at(at))});
    } else if constexpr (kCoding.steps > 0) {
      return half_at(at) * signed_at(kRecord.steps.at(value));
    } else {
      return half_at(at);
    }
  }

  __device__ float min(int value) const {
    constexpr ScaleRecord kRecord(kFormat);
    const float shared = half_at(kRecord.mins.at(value));
    return kRecord.min_steps.entries > 0 ? shared * signed_at(kRecord.min_steps.at(value)) : shared;
  }

  __device__ std::uint32_t zero_bits(int value) const {
    constexpr ScaleRecord kRecord(kFormat);
    return byte_at(kRecord.zeros.at(value));
  }

  // The word of the record that holds a byte.
  __device__ std::uint32_t record_word(int at) const { return record.at[at / 4]; }

  // One of a 4-bit block's two groups less its zeros: the upper row's and the lower row's four of
  // its first 16 columns, and then of the rest. ByteRows<std::int8_t> has the same order.
  __device__ Words4 signed_bytes(int group) const {
    constexpr Coding kCoding = coding_of(kFormat);
    Words4 bytes;
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      std::uint32_t zero = kCoding.middle();
      if constexpr (kCoding.has_zero) zero = zero_bits(16 * group + i % 2 * 2);
      const std::uint32_t codes = pieces[0].at[2 * group + i / 2] >> i % 2 * 4 & 0x0f0f'0f0f;
      bytes.at[i] = (codes + (0x80 - zero) * 0x0101'0101) ^ 0x8080'8080;
    }
    return bytes;
  }

  // As decode_row() gives it, in every format.
  __device__ float operator[](int value) const {
    constexpr Coding kCoding = coding_of(kFormat);
    const std::uint32_t bits = word_of(value) >> shift_in_word(kBits, value);
    if constexpr (kFormat == WeightFormat::f32) {
      return reinterpret_bits<float>(bits);
    } else if constexpr (!is_quantized(kFormat)) {
      using Half = std::conditional_t<kFormat == WeightFormat::f16, F16, BF16>;
      return widen(Half{static_cast<std::uint16_t>(bits)});
    } else if constexpr (kCoding.numbers == Numbers::e4m3) {
      return widen(E4M3{static_cast<std::uint8_t>(bits)}.as_half()) *
             (E4M3::kHalfRatio * scale(value));
    } else if constexpr (kCoding.has_min) {
      return fmaf(number(value, bits), scale(value), min(value));
    } else {
      return number(value, bits) * scale(value);
    }
  }

 private:
  // A byte set into the mantissa of 2^23 is cheaper than an integer conversion.
  __device__ static float biased(std::uint32_t byte) {
    return reinterpret_bits<float>(byte | 0x4b000000U);
  }

  __device__ std::uint32_t byte_at(int at) const { return record_word(at) >> at % 4 * 8 & 0xffU; }
  __device__ float half_at(int at) const {
    return widen(F16{static_cast<std::uint16_t>(record_word(at) >> at % 4 * 8)});
  }
  __device__ float signed_at(int at) const { return biased(byte_at(at) ^ 0x80U) - (0x1p23F + 128); }

  // With the zero taken off.
  __device__ float number(int value, std::uint32_t bits) const {
    constexpr Coding kCoding = coding_of(kFormat);
    std::uint32_t code = bits & ((1U << kBits) - 1);
    if constexpr (kHighBits > 0) {
      const std::uint32_t rest = high.at[value * kHighBits / 32] >> shift_in_word(kHighBits, value);
      code |= (rest & ((1U << kHighBits) - 1)) << 4;
    }
    if constexpr (kCoding.has_table()) {
      return biased(number_of(kCoding, code) + 128) - (0x1p23F + 128);
    } else if constexpr (kCoding.has_zero) {
      return biased(code) - biased(zero_bits(value) ^ code_flip(kCoding));
    } else {
      return biased(code) - (0x1p23F + kCoding.middle() + code_flip(kCoding));
    }
  }
};

}  // namespace keel::gpu
