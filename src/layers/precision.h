#pragma once

#include <optional>

#include "checkpoint/tensor_store.h"
#include "ops/kv_cache.h"

namespace keel::layers {

// The types that a model is served in, and what follows from them for each weight.
struct Precision {
  DType served = DType::f32;
  DType cache = DType::f32;
  std::optional<WeightFormat> quantization;
  ops::CacheCodes cache_codes = ops::CacheCodes::none;  // of a decoder's own keys and values
  bool w4a8 = false;

  bool has_eight_bit_prompts(WeightFormat format) const;

  WeightFormat format_for(const TensorSpec& tensor, WeightFormat stored) const;

  // For a weight joined from parts that would each have a format of their own.
  WeightFormat format_for_both(WeightFormat a, WeightFormat b) const;
};

// For users who name no dtype.
DType default_dtype(WeightFormat stored, bool quantizing, bool on_host);

}  // namespace keel::layers
