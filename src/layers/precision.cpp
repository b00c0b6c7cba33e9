#include "layers/precision.h"

#include "checkpoint/sources.h"
#include "tensor/coding.h"

namespace keel::layers {
namespace {

// Kernels decode any format exactly, so float32 has no need to widen a weight.
WeightFormat as_served(WeightFormat format, DType served) {
  return is_quantized(format) || served == DType::f32 ? format : format_of(served);
}

}  // namespace

WeightFormat Precision::format_for(const TensorSpec& tensor, WeightFormat stored) const {
  // Even if it is stored quantized, since kernels may then quantize its input too.
  if (tensor.stays_float && served != DType::f32) return format_of(served);
  if (!quantization || is_quantized(stored) || tensor.stays_float ||
      tensor.columns % block_columns(*quantization) != 0) {
    return as_served(stored, served);
  }
  // An error in the head lands on the logits directly.
  return tensor.role == TensorRole::vocabulary ? WeightFormat::int8 : *quantization;
}

WeightFormat Precision::format_for_both(WeightFormat a, WeightFormat b) const {
  return as_served(promote(a, b), served);
}

bool Precision::has_eight_bit_prompts(WeightFormat format) const {
  return format == WeightFormat::fp8 || (w4a8 && is_int4(format));
}

DType default_dtype(WeightFormat stored, bool quantizing, bool on_host) {
  if (stored == WeightFormat::bf16) return DType::bf16;
  return stored == WeightFormat::f32 && on_host && !quantizing ? DType::f32 : DType::f16;
}

}  // namespace keel::layers
