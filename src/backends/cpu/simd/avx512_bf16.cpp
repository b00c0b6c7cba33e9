#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

KEEL_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,fma,f16c")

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

KEEL_END_TARGET

#endif
