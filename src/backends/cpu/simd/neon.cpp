#if defined(__aarch64__)

#include <arm_neon.h>

// Before the switch of target, which g++ 12 would not apply to its operators, nor inline across.
#include "backends/cpu/simd/split_vector.h"

#if defined(__clang__)
KEEL_BEGIN_TARGET("dotprod")
#else
KEEL_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif

#define KEEL_SIMD_LANES 8
#include "backends/cpu/simd/all.h"

namespace keel::cpu {
namespace {

inline F32 multiply_add(F32 a, F32 b, F32 c) {
  return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

inline F32 widen(const F16* values) {
  const float16x8_t halves = vreinterpretq_f16_u16(vld1q_u16(&values->bits));
  return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}

inline I32 widen(const std::int8_t* values) {
  const int16x8_t shorts = vmovl_s8(vld1_s8(values));
  return {vmovl_s16(vget_low_s16(shorts)), vmovl_high_s16(shorts)};
}

inline F32 widen(const E4M3* values) {
  const int16x8_t shifted = vshll_n_s8(vreinterpret_s8_u8(vld1_u8(&values->bits)), 7);
  const float16x8_t halves = vreinterpretq_f16_s16(vbicq_s16(shifted, vdupq_n_s16(0x4000)));
  return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}

inline F32 widen(const Line<BF16>& line, int first) {
  const U32 words = load<U32>(line.values);
  return bits_as<F32>(first == 0 ? words << 16 : words & 0xffff0000U);
}

inline F16 narrow_to_half(float value) { return std::bit_cast<F16>(static_cast<float16_t>(value)); }

inline void store_bytes(const I32 (&lanes)[kGroupVectors], std::int8_t* bytes) {
  for (int i = 0; i < kGroupVectors; ++i) {
    vst1_s8(bytes + i * kLanes, vmovn_s16(vmovn_high_s32(vmovn_s32(lanes[i].low), lanes[i].high)));
  }
}

inline U32 splat_quad(const void* bytes) {
  std::uint32_t quad = 0;
  std::memcpy(&quad, bytes, sizeof quad);
  return quad;
}

inline U32 look_up(std::uint64_t lower, std::uint64_t upper, U32 codes) {
  const uint8x16_t table = vcombine_u8(vcreate_u8(lower), vcreate_u8(upper));
  return {vreinterpretq_u32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(codes.low))),
          vreinterpretq_u32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(codes.high)))};
}

inline U32 add_byte_pairs(U32 words) {
  return {vreinterpretq_u32_u16(vpaddlq_u8(vreinterpretq_u8_u32(words.low))),
          vreinterpretq_u32_u16(vpaddlq_u8(vreinterpretq_u8_u32(words.high)))};
}

inline uint32x4_t multiply_shorts(uint32x4_t a, uint32x4_t b) {
  const int16x8_t x = vreinterpretq_s16_u32(a);
  const int16x8_t y = vreinterpretq_s16_u32(b);
  return vreinterpretq_u32_s32(
      vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

inline U32 add_short_products(U32 sums, U32 a, U32 b) {
  return sums + U32{multiply_shorts(a.low, b.low), multiply_shorts(a.high, b.high)};
}

inline U32 byte_weights(U32 codes) { return codes; }
inline I32 byte_start(U32) { return I32{}; }

inline int32x4_t add_dots(int32x4_t sums, uint32x4_t weights, uint32x4_t inputs) {
  return vdotq_s32(sums, vreinterpretq_s8_u32(weights), vreinterpretq_s8_u32(inputs));
}

inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  return {add_dots(sums.low, weights.low, inputs.low),
          add_dots(sums.high, weights.high, inputs.high)};
}

// Nibbles pass for signed bytes, and a lane is one plain sum.
inline std::int32_t pair_starts(int first, int second) { return first + second; }
inline I32 nibble_total(U32 sums) { return bits_as<I32>(sums); }

inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  return bits_as<U32>(add_byte_products(nibble_total(sums), weights, inputs));
}

}  // namespace

constinit const Routines kNeonRoutines = kRoutines;

}  // namespace keel::cpu

KEEL_END_TARGET

#endif
