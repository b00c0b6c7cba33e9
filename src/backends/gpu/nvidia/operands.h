#pragma once

#include "backends/gpu/tile/mma.h"
#include "backends/gpu/tile/strip.h"
#include "ops/linear.h"

namespace keel::gpu::nvidia {

// Multiplies across one block of weights, 16 columns each.
inline constexpr int kBlockSteps = kBlockColumns / 16;

// A lane's share of a strip as the A operands of those multiplies, in the served type T.
struct Operands {
  Words4 steps[kBlockSteps];
};

// What turns the sums of such operands into the true ones. It is a power of two, so no bit moves.
template <class T, WeightFormat kFormat>
inline constexpr float kSumScale =
    kFormat == WeightFormat::int4 && std::is_same_v<T, BF16> ? 0x1p24F : 1;

inline constexpr std::uint32_t kMinusZeros = 0x80008000;

// Expands two words of codes, which share the scales of an upper and a lower row. A code set into
// the mantissa of 1,024 is a number with no conversion.
__device__ __forceinline__ void expand_int4(Words4* steps, const std::uint32_t* codes,
                                            const F16* scales, F16 /*served*/) {
  const std::uint32_t both = scales[0].bits | std::uint32_t{scales[1].bits} << 16;
  KEEL_UNROLL
  for (int i = 0; i < 8; ++i) {
    const bool lower = i % 2 == 1;
    const std::uint32_t biased =
        mask_and_set(codes[i / 4] >> i / 2 % 2 * 8, lower ? 0x00f000f0 : 0x000f000f, 0x6400'6400);
    // 1,024 + 16 q over 16, less 72; or 1,024 + q, less 1,032.
    const std::uint32_t centred = lower ? fma_pair<F16>(biased, 0x2c00'2c00, 0xd480'd480)
                                        : fma_pair<F16>(biased, 0x3c00'3c00, 0xe408'e408);
    steps[i / 4].at[i % 4] = fma_pair<F16>(centred, both_as(both, lower), kMinusZeros);
  }
}

// In bfloat16 a bare code q is the number q * 2^-133, or 16 times that. One multiply-add then
// centres and scales it, with a single rounding, and leaves it kSumScale times too small.
__device__ __forceinline__ void expand_int4(Words4* steps, const std::uint32_t* codes,
                                            const F16* scales, BF16 /*served*/) {
  const std::uint32_t both = round_pair<BF16>(widen(scales[0]), widen(scales[1]));
  const std::uint32_t factors = fma_pair<BF16>(both, 0x7400'7600, kMinusZeros);  // 2^105, 2^109
  const std::uint32_t offsets = fma_pair<BF16>(both, 0xb500'b500, kMinusZeros);  // -8 * 2^-24
  KEEL_UNROLL
  for (int i = 0; i < 8; ++i) {
    const bool lower = i % 2 == 1;
    const std::uint32_t bare = codes[i / 4] >> i / 2 % 2 * 8 & (lower ? 0x00f000f0 : 0x000f000f);
    steps[i / 4].at[i % 4] = fma_pair<BF16>(bare, both_as(factors, lower), both_as(offsets, lower));
  }
}

// Any counted codes of under eight bits, for the 32 columns from a lane's `first` value. A code is
// set into the mantissa of 1,024, or of 128 in bfloat16. Taking that off with its zero is exact.
template <class T, WeightFormat kFormat>
__device__ __forceinline__ void expand_counted(Words4* steps, const StripLane<kFormat>& lane,
                                               int first) {
  constexpr Coding kCoding = coding_of(kFormat);
  constexpr int kHighBits = high_bits(kFormat);
  constexpr bool kHalves = std::is_same_v<T, F16>;
  constexpr std::uint32_t kBias = kHalves ? 0x6400'6400 : 0x4300'4300;
  constexpr std::uint32_t kOnes = kHalves ? 0x3c00'3c00 : 0x3f80'3f80;
  // Each of these is the upper row's and then the lower row's.
  std::uint32_t zeros = (kBias | kMinusZeros) + kCoding.middle() * 0x1'0001;
  if constexpr (kCoding.has_zero) zeros += lane.zero_bits(first) | lane.zero_bits(first + 2) << 16;
  std::uint32_t mins = kMinusZeros;
  if constexpr (kCoding.has_min) mins = round_pair<T>(lane.min(first), lane.min(first + 2));
  KEEL_UNROLL
  for (int step = 0; step < 2; ++step) {
    const int start = first + 8 * step;
    const int scaled = kCoding.step_columns() < kQuantGroup ? start : first;
    const std::uint32_t scales = round_pair<T>(lane.scale(scaled), lane.scale(scaled + 2));
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int value = start + 2 * i;
      const bool lower = i % 2 == 1;
      std::uint32_t biased =
          mask_and_set(lane.word_of(value) >> shift_in_word(4, value), 0x000f'000f, kBias);
      if constexpr (kHighBits > 0) {
        const std::uint32_t high = lane.high.at[value * kHighBits / 32];
        const int shift = shift_in_word(kHighBits, value);
        biased = mask_and_set(shift < 4 ? high << (4 - shift) : high >> (shift - 4),
                              kHighBits == 1 ? 0x0010'0010 : 0x0030'0030, biased);
      }
      const std::uint32_t centred = fma_pair<T>(biased, kOnes, both_as(zeros, lower));
      steps[step].at[i] = fma_pair<T>(centred, both_as(scales, lower), both_as(mins, lower));
    }
  }
}

template <class T, WeightFormat kFormat>
__device__ __forceinline__ Operands operands_of(const StripLane<kFormat>& lane) {
  constexpr Coding kCoding = coding_of(kFormat);
  // A min cancels much of a product, so it would magnify the rounding of bfloat16's scales.
  constexpr bool kInPairs = kCoding.numbers == Numbers::counted && kCoding.bits < 8 &&
                            (std::is_same_v<T, F16> || !kCoding.has_min);
  Operands operands;
  KEEL_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    if constexpr (kFormat == WeightFormat::int4) {
      if (step % 2 == 1) continue;
      expand_int4(operands.steps + step, lane.pieces[0].at + step, lane.record.at + step, T{});
    } else if constexpr (kInPairs) {
      if (step % 2 == 0) expand_counted<T>(operands.steps + step, lane, 8 * step);
    } else if constexpr (is_quantized(kFormat)) {
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) {
        operands.steps[step].at[i] =
            round_pair<T>(lane[8 * step + 2 * i], lane[8 * step + 2 * i + 1]);
      }
    } else {
      operands.steps[step] = lane.pieces[step];
    }
  }
  return operands;
}

// Each width of tile is a kernel to compile, so only the formats of most checkpoints have them all.
// GGUF files are served in float16.
constexpr bool has_every_tile(WeightFormat format, DType served) {
  using enum WeightFormat;
  if (format == int4_k || format == int6_k) return served == DType::f16;
  return format <= int4 || format == int4_zero || format == fp8;
}

template <class T, WeightFormat kFormat>
inline constexpr bool kHasEveryTile =
    has_every_tile(kFormat, std::is_same_v<T, F16> ? DType::f16 : DType::bf16);

inline std::string_view tensor_core_objection(const Gpu& gpu, const ops::Linear::Spec& spec) {
  if (!gpu.features().tensor_cores) return "no tensor cores";
  if (spec.served == DType::f32) return "needs a 16-bit dtype";
  if (!is_quantized(spec.weight.format) && spec.weight.format != format_of(spec.served)) {
    return "weights and activations differ in type";
  }
  return spec.weight.columns % kBlockColumns != 0 ? "needs columns in multiples of 64" : "";
}

inline std::string_view warpgroup_objection(const Gpu& gpu, const ops::Linear::Spec& spec) {
  return gpu.features().warpgroup_mma ? tensor_core_objection(gpu, spec) : "no warpgroup multiply";
}

// Calls visitor(format, served) with both as types, for a spec that the tensor cores can serve.
template <class Visitor>
void visit_operand_types(const ops::Linear::Spec& spec, const Visitor& visitor) {
  const auto with = [&](auto served, auto plain) {
    if (!is_quantized(spec.weight.format)) return visitor(plain, served);
    visit_quantized(spec.weight.format, [&](auto format) { visitor(format, served); });
  };
  if (spec.served == DType::f16) {
    with(F16{}, Format<WeightFormat::f16>{});
  } else {
    with(BF16{}, Format<WeightFormat::bf16>{});
  }
}

}  // namespace keel::gpu::nvidia
