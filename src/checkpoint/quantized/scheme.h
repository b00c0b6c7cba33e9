#pragma once

#include <vector>

#include "checkpoint/config.h"
#include "tensor/trellis.h"
#include "tensor/weight_format.h"

namespace keel::quantized {

enum class Method { compressed_tensors, gptq, awq, fp8, exl3 };

enum class CodeType { integer, e4m3, e2m1 };

// One way in which a checkpoint says that some of its layers are quantized.
struct Grouping {
  static constexpr int kAll = 0;

  CodeType type = CodeType::integer;
  int bits = 0;
  int rows = 1;  // these two share a scale
  int columns = kAll;
  bool symmetric = true;
};

// What a quantization_config says. Which layers are quantized, and in which of these ways, shows
// in their tensors.
struct Scheme {
  Method method = Method::compressed_tensors;
  std::vector<Grouping> groupings;
  bool zeros_less_one = false;  // GPTQ's first version
  // These say what most of an EXL3 checkpoint's tensors are, which matters only to random weights.
  int trellis_bits = 0;
  int trellis_head_bits = 0;  // 0 for floats
  Codebook codebook = Codebook::plain;
  bool has_mxfp4_experts = false;  // likewise
};

// Throws for whatever Keel could not compute as the checkpoint means it.
Scheme read_scheme(const Config& quantization_config);

// The smallest format that holds such a layer.
WeightFormat format_for(const Grouping& grouping, bool has_float32_scales);

}  // namespace keel::quantized
