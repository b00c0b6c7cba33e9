#pragma once

#include "backends/cpu/simd/prelude.h"
#if !defined(KEEL_SIMD_SPLIT)
#include "backends/cpu/simd/native_vector.h"
#endif

// The vector layer. Each instruction set's source file sets KEEL_SIMD_LANES to 8 or 16, and defines
// the functions that are only declared here. The types may be split_vector.h's classes, so shared
// code uses bits_as() and select() rather than a cast or `?:`.
namespace keel::cpu {
namespace {

inline constexpr int kLanes = KEEL_SIMD_LANES;
inline constexpr int kGroupVectors = kTileColumns / kLanes;

// a * b + c, fused wherever the processor can.
inline F32 multiply_add(F32 a, F32 b, F32 c);
inline F32 widen(const F16* values);
inline I32 widen(const std::int8_t* values);
// To the values of E4M3::as_half().
inline F32 widen(const E4M3* values);
// The values of a line from `first`, a multiple of kLanes.
inline F32 widen(const Line<BF16>& line, int first);
inline F16 narrow_to_half(float value);
// Stores the 32 lanes, which lie within -127..127, as bytes.
inline void store_bytes(const I32 (&lanes)[kGroupVectors], std::int8_t* bytes);

// Integer dot products, in which a lane holds four bytes. This repeats four in every lane.
inline U32 splat_quad(const void* bytes);
// Adds each lane's four products of signed bytes. No input is -128. Weights pass through
// byte_weights() first, and the sums begin as byte_start() of the inputs' nibble_start.
inline U32 byte_weights(U32 codes);
inline I32 byte_start(U32 nibble_starts);
inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs);
// The same for weights from 0 up, into sums whose form is the
// instruction set's own. They begin as pair_starts(x, y), and nibble_total() gives x + y plus all
// the products. Weights may be as large as 127, if x plus the products of the first two bytes of
// all quads fits 16 signed bits, and so does y plus those of the last two.
inline std::int32_t pair_starts(int first, int second);
inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs);
inline I32 nibble_total(U32 sums);
// Dot products in which a lane holds two 16-bit integers. The first makes each of those the sum of
// its own two bytes, without signs. The second adds the lane's two products, and may wrap around.
inline U32 add_byte_pairs(U32 words);
inline U32 add_short_products(U32 sums, U32 a, U32 b);
// Replaces each byte, which is below 16, by that byte of a table.
inline U32 look_up(std::uint64_t lower, std::uint64_t upper, U32 codes);

// Dot products of bfloat16, in which a lane holds two. Only a source file that sets
// KEEL_SIMD_BF16_DOTS defines these.
#if defined(KEEL_SIMD_BF16_DOTS)
inline constexpr bool kHasBf16Dots = true;
inline void round_to_bf16(const F32 (&values)[kGroupVectors], Bf16Group& group);
inline F32 add_pair_products(F32 sums, U32 weights, U32 inputs);
#else
inline constexpr bool kHasBf16Dots = false;
#endif

// Subtracting zero changes no value, not even -0.
inline F32 splat(float x) { return x - F32{}; }

inline I32 lane_numbers() {
  static constexpr std::int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(kNumbers);
}

// These two touch only the first `count` values, which may be more than a vector or below zero.
inline F32 load_first(const float* from, int count, float others = 0) {
  if (count >= kLanes) [[likely]] {
    return load(from);
  }
  return load_part(from, count, others);
}

inline void store_first(F32 vector, float* to, int count) {
  if (count >= kLanes) [[likely]] {
    return store(vector, to);
  }
  store_part(vector, to, count);
}

// Gives `b` if either is NaN.
template <class Vector>
inline Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}

template <class Vector>
inline auto largest_lane(Vector v) {
  return fold_lanes(v, [](auto a, auto b) { return max(a, b); });
}

template <class Vector>
inline auto sum_of_lanes(Vector v) {
  return fold_lanes(v, [](auto a, auto b) { return a + b; });
}

// Adding this to a small float rounds it to an integer, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

// Within 2 ulp from -80 to 88. Below that it is 0, which keeps slow subnormals out of products.
inline F32 exp(F32 x) {
  const F32 bounded = select(x > 88, splat(88), x);
  const F32 rounded = multiply_add(bounded, splat(1.44269504F), splat(kRounder));
  const F32 twos = rounded - kRounder;
  // ln 2 comes in two parts, the first so short that its product is exact.
  F32 rest = multiply_add(twos, splat(-0x1.63p-1F), bounded);
  rest = multiply_add(twos, splat(2.12194440e-4F), rest);
  F32 series = splat(1.0F / 5040);
#pragma GCC unroll 7
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = multiply_add(series, rest, splat(term));
  }
  const auto power = bits_as<F32>((bits_as<U32>(rounded) + 127) << 23);
  return select(x < -80, F32{}, series * power);
}

inline F32 times_sigmoid(F32 x, F32 of) { return x / (1 + exp(-of)); }

// (1 + tanh(u)) / 2 is sigmoid(2u).
inline F32 gelu_tanh(F32 x) {
  return times_sigmoid(x, x * multiply_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
}

// The normal distribution's tail beyond |x| is exp(-x * x / 2) times a smooth function of `t`.
// The series is a least-squares fit of that, good to 2e-7 of its value up to |x| = 13.
inline F32 gelu_erf(F32 x) {
  const F32 t = 1 / multiply_add(max(x, -x), splat(0.3125F), splat(1));
  F32 series = splat(-0.00895340927F);
#pragma GCC unroll 8
  for (const float term : {0.0774959698F, -0.219799489F, 0.232472107F, -0.0651299208F, 0.129811257F,
                           0.103815913F, 0.125666544F, 0.124621056F}) {
    series = multiply_add(series, t, splat(term));
  }
  const F32 tail = exp(x * x * -0.5F) * (series * t);
  return x * select(x < 0, tail, 1 - tail);
}

}  // namespace
}  // namespace keel::cpu
