#pragma once

#define KEEL_SIMD_LANES 16
#include "backends/cpu/simd/all.h"

// All of the vector layer but its integer dot products, which differ with VNNI.
// Intrinsics take their forms with a full mask where g++ 12 warns about its own plain ones.
namespace keel::cpu {
namespace {

constexpr __mmask16 kAll = 0xffff;

template <class Vector>
inline __m512i raw(Vector vector) {
  return reinterpret_cast<__m512i>(vector);
}

inline F32 multiply_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
inline F32 widen(const F16* values) { return _mm512_maskz_cvtph_ps(kAll, load<__m256i>(values)); }

inline I32 widen(const std::int8_t* values) {
  return bits_as<I32>(_mm512_maskz_cvtepi8_epi32(kAll, load<__m128i>(values)));
}

inline F32 widen(const E4M3* values) {
  const __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load<__m128i>(values)), 7);
  return _mm512_maskz_cvtph_ps(kAll, _mm256_andnot_si256(_mm256_set1_epi16(0x4000), shifted));
}

inline F32 widen(const Line<BF16>& line, int) {
  const __m512i twice = _mm512_maskz_broadcast_i32x8(kAll, load<__m256i>(line.values));
  // Each word takes the two bytes of its own value on top of two zeros, which 0x80 stands for.
  const I32 lane = lane_numbers();
  const I32 picks = 0x01008080 + (lane % 4 * 4 + lane / 8 * 2) * 0x01010000;
  return reinterpret_cast<F32>(_mm512_shuffle_epi8(twice, raw(picks)));
}

inline F16 narrow_to_half(float value) { return {_cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT)}; }

inline void store_bytes(const I32 (&lanes)[kGroupVectors], std::int8_t* bytes) {
  for (int i = 0; i < kGroupVectors; ++i) {
    const __m128i packed = _mm512_maskz_cvtepi32_epi8(kAll, raw(lanes[i]));
    std::memcpy(bytes + i * sizeof packed, &packed, sizeof packed);
  }
}

inline U32 splat_quad(const void* bytes) { return U32{} + load<std::uint32_t>(bytes); }

inline U32 add_byte_pairs(U32 words) {
  return bits_as<U32>(_mm512_maddubs_epi16(raw(words), _mm512_set1_epi8(1)));
}

inline U32 look_up(std::uint64_t lower, std::uint64_t upper, U32 codes) {
  using Longs = std::uint64_t __attribute__((vector_size(64)));
  const Longs table{lower, upper, lower, upper, lower, upper, lower, upper};
  return bits_as<U32>(_mm512_shuffle_epi8(raw(table), raw(codes)));
}

}  // namespace
}  // namespace keel::cpu
