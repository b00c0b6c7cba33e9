#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

KEEL_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,avx512vbmi2,fma,f16c")

#include "backends/cpu/simd/avx512_vnni.h"
#include "backends/cpu/simd/trellis_zen.h"

// Routines for EXL3 alone.
namespace keel::cpu {
namespace {

using enum Codebook;

template <class Mul1, class Mcg, class Plain>
const ShortProducts* products_of(Codebook codebook) {
  if (codebook == mul1) return &kShortProducts<Mul1>;
  return codebook == mcg ? &kShortProducts<Mcg> : &kShortProducts<Plain>;
}

template <class... ByCodebook>
constexpr Routines kTrellisRoutines{.normalize = normalize,
                                    .rotate_input = rotate_and_scale<true>,
                                    .rotate_output = rotate_and_scale<false>,
                                    .round_to_shorts = round_to_shorts,
                                    .multiply_trellis_floats = multiply_trellis_floats,
                                    .short_products = products_of<ByCodebook...>,
                                    .multiply_by_silu = multiply_by_silu};

template <class Sum>
constexpr Routines kHalvesRoutines =
    kTrellisRoutines<PairedHalves<mul1, SumOfBytes>, PairedHalves<mcg, Sum>,
                     PairedHalves<plain, Sum>>;

}  // namespace

constinit const Routines kAvx512VbmiRoutines = kHalvesRoutines<SumOfSteps>;
constinit const Routines kAvx512Fp16Routines = kHalvesRoutines<SumOfFloats>;
constinit const Routines kAvx512ZenRoutines =
    kTrellisRoutines<PairedValues<SummedHashes>, LookedUpInputs<mcg>, LookedUpInputs<plain>>;

}  // namespace keel::cpu

KEEL_END_TARGET

#endif
