#pragma once

#include "backends/gpu/nvidia/expand.h"
#include "ops/linear.h"

namespace keel::gpu::nvidia {

// What turns the sums of operands in the served type T into the true ones. It is a power of two, so
// no bit moves.
template <class T, WeightFormat kFormat>
inline constexpr float kSumScale =
    kFormat == WeightFormat::int4 && std::is_same_v<T, BF16> ? 0x1p24F : 1;

// Two steps, which share their scales. With a zero of 8, one multiply-add in bfloat16 both centres
// and scales a bare code, and leaves it kSumScale times too small.
__device__ __forceinline__ void expand_int4(Words4* steps,
                                            const StripLane<WeightFormat::int4>& lane, int first) {
  const std::uint32_t* codes = lane.pieces[0].at + first;
  const std::uint32_t both = round_pair<BF16>(lane.scale(8 * first), lane.scale(8 * first + 2));
  const std::uint32_t factors = multiply_pair<BF16>(both, 0x7400'7600);  // 2^105, 2^109
  const std::uint32_t offsets = multiply_pair<BF16>(both, 0xb500'b500);  // -8 * 2^-24
  KEEL_UNROLL
  for (int i = 0; i < 8; ++i) {
    const bool lower = i % 2 == 1;
    const std::uint32_t bare = codes[i / 4] >> i / 2 % 2 * 8 & (lower ? 0x00f000f0 : 0x000f000f);
    steps[i / 4].at[i % 4] = fma_pair<BF16>(bare, both_as(factors, lower), both_as(offsets, lower));
  }
}

template <class T, WeightFormat kFormat>
__device__ __forceinline__ Operands operands_of(const StripLane<kFormat>& lane) {
  constexpr bool kScalesSums = kSumScale<T, kFormat> != 1;
  if constexpr (!kScalesSums && kExpandsInPairs<T, kFormat>) {
    return expand(lane, StepScales<T>(lane));
  } else {
    Operands operands;
    KEEL_UNROLL
    for (int step = 0; step < kBlockSteps; ++step) {
      if constexpr (kScalesSums) {
        if (step % 2 == 1) continue;
        expand_int4(operands.steps + step, lane, step);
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
