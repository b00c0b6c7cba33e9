#pragma once

#include "backends/cpu/simd/attention.h"
#include "backends/cpu/simd/delta_rule.h"
#include "backends/cpu/simd/key_rows.h"
#include "backends/cpu/simd/linear.h"
#include "backends/cpu/simd/low_rank.h"
#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/trellis_floats.h"
#include "backends/cpu/simd/trellis_rows.h"
#include "backends/cpu/simd/trellis_shorts.h"

namespace keel::cpu {
namespace {

// The routines as the including file compiles them.
inline constexpr Routines kRoutines{
    .normalize = normalize,
    .takes_bf16_groups = kHasBf16Dots,
    .prepare_input = prepare_input,
    .band_rows = kPairValues,
    .multiply_band = multiply_band,
    .rotate_input = rotate_and_scale<true>,
    .rotate_output = rotate_and_scale<false>,
    .round_to_shorts = round_to_shorts,
    .multiply_trellis_floats = multiply_trellis_floats,
    .short_products = only_mul1_in_shorts,
    .project_down = project_down,
    .project_up = project_up,
    .activate = activate_sums,
    .write_cache_row = write_cache_row,
    .attend_span = attend_span,
    .convolve = convolve,
    .advance_state = advance_state,
    .multiply_by_silu = multiply_by_silu,
    .multiply_by_sigmoid = multiply_by_sigmoid,
    .widen_key = widen_key,
    .score_keys = score_keys,
    .add_keys = add_keys,
    .largest = largest,
    .weigh = weigh,
};

}  // namespace
}  // namespace keel::cpu
