#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

#if defined(__clang__)
#pragma clang attribute push( \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c")
#endif

#include "backends/cpu/simd/avx512.h"

namespace keel::cpu {
namespace {

// Hides a sum from the compiler, as for AVX2.
template <class Vector>
inline Vector settled(__m512i sums) {
  auto vector = reinterpret_cast<Vector>(sums);
  asm("" : "+v"(vector));
  return vector;
}

inline __m512i add_neighbours(__m512i shorts) {
  return _mm512_madd_epi16(shorts, _mm512_set1_epi16(1));
}

inline U32 byte_weights(U32 codes) { return codes; }
inline I32 byte_start(U32) { return I32{}; }

// vpmaddubsw wants one side unsigned, so the weight's sign moves to the input.
inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  const __mmask64 negative = _mm512_movepi8_mask(raw(weights));
  const __m512i flipped = _mm512_mask_sub_epi8(raw(inputs), negative, __m512i{}, raw(inputs));
  const __m512i products = _mm512_maddubs_epi16(_mm512_abs_epi8(raw(weights)), flipped);
  return settled<I32>(_mm512_add_epi32(raw(sums), add_neighbours(products)));
}

// A lane is two 16-bit sums, of 16 products each.
inline std::int32_t nibble_start(int value) { return value & 0xffff; }

inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  return settled<U32>(_mm512_add_epi16(raw(sums), _mm512_maddubs_epi16(raw(weights), raw(inputs))));
}

inline I32 nibble_total(U32 sums) { return reinterpret_cast<I32>(add_neighbours(raw(sums))); }

}  // namespace

constinit const Routines kAvx512Routines = kRoutines;

}  // namespace keel::cpu

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif
