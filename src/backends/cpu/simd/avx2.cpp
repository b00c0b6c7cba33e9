#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

#define KEEL_SIMD_LANES 8
#include "backends/cpu/simd/all.h"

namespace keel::cpu {
namespace {

template <class Vector>
inline __m256i raw(Vector vector) {
  return reinterpret_cast<__m256i>(vector);
}

// Hides a sum from the compiler, which would otherwise regroup a chain of integer additions into
// a tree and spill its terms.
template <class Vector>
inline Vector settled(__m256i sums) {
  auto vector = reinterpret_cast<Vector>(sums);
  asm("" : "+x"(vector));
  return vector;
}

inline __m256i add_neighbours(__m256i shorts) {
  return _mm256_madd_epi16(shorts, _mm256_set1_epi16(1));
}

inline F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
inline F32 widen(const F16* values) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(values)));
}

inline F32 widen(const Line<BF16>& line, int first) {
  const U32 words = load<U32>(line.values);
  return reinterpret_cast<F32>(first == 0 ? words << 16 : words & 0xffff0000U);
}

inline F16 narrow_to_half(float value) { return {_cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT)}; }

inline void store_bytes(const I32 (&lanes)[kGroupVectors], std::int8_t* bytes) {
  const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(raw(lanes[0]), raw(lanes[1])),
                                            _mm256_packs_epi32(raw(lanes[2]), raw(lanes[3])));
  const __m256i ordered = _mm256_permutevar8x32_epi32(packed, raw(I32{0, 4, 1, 5, 2, 6, 3, 7}));
  std::memcpy(bytes, &ordered, sizeof ordered);
}

inline U32 splat_quad(const void* bytes) {
  return reinterpret_cast<U32>(_mm256_broadcast_ss(static_cast<const float*>(bytes)));
}

inline U32 byte_weights(U32 codes) { return codes; }
inline I32 byte_start(U32) { return I32{}; }

// vpmaddubsw wants one side unsigned, so the weight's sign moves to the input.
inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  const __m256i products = _mm256_maddubs_epi16(_mm256_abs_epi8(raw(weights)),
                                                _mm256_sign_epi8(raw(inputs), raw(weights)));
  return settled<I32>(_mm256_add_epi32(raw(sums), add_neighbours(products)));
}

// A lane is two 16-bit sums, of 16 products each.
inline std::int32_t nibble_start(int value) { return value & 0xffff; }

inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  return settled<U32>(_mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(weights), raw(inputs))));
}

inline I32 nibble_total(U32 sums) { return reinterpret_cast<I32>(add_neighbours(raw(sums))); }

}  // namespace

constinit const Routines kAvx2Routines = kRoutines;

}  // namespace keel::cpu

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif
