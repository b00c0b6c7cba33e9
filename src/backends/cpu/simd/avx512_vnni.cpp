#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

KEEL_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma,f16c")

#include "backends/cpu/simd/avx512_vnni.h"

namespace keel::cpu {

constinit const Routines kAvx512VnniRoutines = kRoutines;

}  // namespace keel::cpu

KEEL_END_TARGET

#endif
