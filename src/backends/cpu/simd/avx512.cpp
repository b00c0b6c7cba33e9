#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

KEEL_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c")

#include "backends/cpu/simd/avx512.h"
#include "backends/cpu/simd/short_sums.h"

namespace keel::cpu {
namespace {

inline U16 multiply_unsigned(U32 weights, U32 inputs) {
  return bits_as<U16>(_mm512_maddubs_epi16(raw(weights), raw(inputs)));
}

inline U16 multiply_signed(U32 weights, U32 inputs) {
  const __mmask64 negative = _mm512_movepi8_mask(raw(weights));
  const __m512i flipped = _mm512_mask_sub_epi8(raw(inputs), negative, __m512i{}, raw(inputs));
  return bits_as<U16>(_mm512_maddubs_epi16(_mm512_abs_epi8(raw(weights)), flipped));
}

inline U32 add_short_products(U32 sums, U32 a, U32 b) {
  return settled(sums + bits_as<U32>(_mm512_madd_epi16(raw(a), raw(b))));
}

inline I32 add_neighbours(U16 shorts) {
  return bits_as<I32>(_mm512_madd_epi16(raw(shorts), _mm512_set1_epi16(1)));
}

}  // namespace

constinit const Routines kAvx512Routines = kRoutines;

}  // namespace keel::cpu

KEEL_END_TARGET

#endif
