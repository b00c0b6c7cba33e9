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

template <class T>
__device__ Words4 expand_int4(std::uint32_t codes, const std::uint32_t* scale_pairs) {
  constexpr bool kHalf = std::is_same_v<T, F16>;
  // A code set into the mantissa of 1024 (128 in bfloat16) is a number with no conversion.
  constexpr std::uint32_t kBase = kHalf ? 0x64006400 : 0x43004300;
  constexpr std::uint32_t kMinusBaseAndEight = kBase | 0x80088008;
  constexpr std::uint32_t kOne = kHalf ? 0x3c003c00 : 0x3f803f80;
  constexpr std::uint32_t kMinusZero = 0x80008000;
  Words4 operand;
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t biased = mask_and_set(codes >> 4 * i, 0x000f000f, kBase);
    const std::uint32_t centred = fma_pair<T>(biased, kOne, kMinusBaseAndEight);
    operand.at[i] = fma_pair<T>(centred, scale_pairs[i % 2], kMinusZero);
  }
  return operand;
}

template <class T, WeightFormat kFormat>
__device__ __forceinline__ Operands operands_of(const StripLane<kFormat>& lane) {
  Operands operands;
  KEEL_UNROLL
  for (int step = 0; step < kBlockSteps; ++step) {
    if constexpr (kFormat == WeightFormat::int4) {
      std::uint32_t scale_pairs[2];
      KEEL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const F16 scale = lane.scales.at[scale_of(8 * step + 2 * half)];
        scale_pairs[half] = std::is_same_v<T, F16> ? scale.bits * 0x10001U
                                                   : round_pair<T>(widen(scale), widen(scale));
      }
      operands.steps[step] = expand_int4<T>(lane.word_of(8 * step), scale_pairs);
    } else if constexpr (kFormat == WeightFormat::int8) {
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

inline std::string_view tensor_core_objection(const Gpu& gpu, const ops::Linear::Spec& spec) {
  if (!gpu.features().tensor_cores) return "no tensor cores";
  if (spec.served == DType::f32) return "needs a 16-bit dtype";
  if (!is_quantized(spec.weight.format) && spec.weight.format != format_of(spec.served)) {
    return "weights and activations differ in type";
  }
  return spec.weight.columns % kBlockColumns != 0 ? "needs columns in multiples of 64" : "";
}

// Calls visitor(format, served) with both as types, for a spec that the tensor cores can serve.
template <class Visitor>
void visit_operand_types(const ops::Linear::Spec& spec, const Visitor& visitor) {
  const auto with = [&](auto served, auto plain) {
    if (spec.weight.format == WeightFormat::int4) {
      visitor(Format<WeightFormat::int4>{}, served);
    } else if (spec.weight.format == WeightFormat::int8) {
      visitor(Format<WeightFormat::int8>{}, served);
    } else {
      visitor(plain, served);
    }
  };
  if (spec.served == DType::f16) {
    with(F16{}, Format<WeightFormat::f16>{});
  } else {
    with(BF16{}, Format<WeightFormat::bf16>{});
  }
}

}  // namespace keel::gpu::nvidia
