#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

#if defined(__clang__)
#pragma clang attribute push(                                                                     \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,fma,f16c"))), \
    apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,fma,f16c")
#endif

#define KEEL_SIMD_BF16_DOTS
#include "backends/cpu/simd/avx512_vnni.h"

namespace keel::cpu {
namespace {

inline void round_to_bf16(const F32 (&values)[kGroupVectors], Bf16Group& group) {
  const __m512bh rounded = _mm512_cvtne2ps_pbh(values[1], values[0]);
  std::memcpy(group.values, &rounded, sizeof rounded);
}

inline F32 add_pair_products(F32 sums, U32 weights, U32 inputs) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
  return sums;
}

}  // namespace

constinit const Routines kAvx512Bf16Routines = kRoutines;

}  // namespace keel::cpu

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif
