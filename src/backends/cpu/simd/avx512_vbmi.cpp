#if defined(__x86_64__)

#include <immintrin.h>

#include "backends/cpu/simd/prelude.h"

KEEL_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,avx512vbmi2,fma,f16c")

#include "backends/cpu/simd/avx512_vnni.h"
#include "backends/cpu/simd/trellis_zen.h"

// Routines for EXL3 alone.
namespace keel::cpu {
namespace {

template <class Mul1, template <Codebook> class Other>
void multiply_by_codebook(const TrellisShape& shape, const std::uint32_t* words,
                          const ShortBlock* inputs, int rows, float* outputs) {
  using enum Codebook;
  (shape.codebook == mul1 ? multiply_trellis_shorts<Mul1>
   : shape.codebook == mcg
       ? multiply_trellis_shorts<Other<mcg>>
       : multiply_trellis_shorts<Other<plain>>)(shape, words, inputs, rows, outputs);
}

template <class Mul1, template <Codebook> class Other>
constexpr Routines kTrellisRoutines{.normalize = normalize,
                                    .rotate_input = rotate_and_scale<true>,
                                    .rotate_output = rotate_and_scale<false>,
                                    .round_to_shorts = round_to_shorts,
                                    .multiply_trellis_floats = multiply_trellis_floats,
                                    .shorts_suit_only_mul1 = false,
                                    .multiply_trellis_shorts = multiply_by_codebook<Mul1, Other>,
                                    .multiply_by_silu = multiply_by_silu};

}  // namespace

constinit const Routines kAvx512VbmiRoutines =
    kTrellisRoutines<PairedHalves<Codebook::mul1>, PairedHalves>;
constinit const Routines kAvx512ZenRoutines =
    kTrellisRoutines<PairedValues<SummedHashes>, LookedUpInputs>;

}  // namespace keel::cpu

KEEL_END_TARGET

#endif
