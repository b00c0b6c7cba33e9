#pragma once

#include <string>
#include <vector>

#include "checkpoint/quantized/scheme.h"
#include "checkpoint/stored_tensors.h"

namespace keel::quantized {

// How codes lie in a tensor.
enum class Packing {
  bytes,    // outputs by inputs, one signed value or float each
  columns,  // outputs by inputs, which fill a word from its low end, unsigned
  gptq,     // the same, transposed, as are the scales and the zeros
  awq,      // likewise transposed, but outputs fill a word, the even ones first
};

// The tensors of one quantized matrix, checked against each other.
struct Layer {
  int rows = 0;
  int columns = 0;
  Grouping grouping;  // with no kAll
  Packing packing = Packing::bytes;
  WeightFormat format = WeightFormat::f32;
  const StoredTensor* codes = nullptr;
  const StoredTensor* scales = nullptr;
  const StoredTensor* zeros = nullptr;  // null if all lie in the middle of the codes' range
  // Added to each word of zeros, carries and all, which undoes how GPTQ's first version saves them.
  std::uint32_t zeros_addend = 0;
  // If groups are scattered over the row, the columns of one group after another.
  std::vector<std::int32_t> order;
};

// `prefix` is the layer's name and a dot. Throws, naming a tensor, unless they make such a matrix.
Layer find_layer(const StoredTensors& tensors, const Scheme& scheme, const StoredTensor& codes,
                 const std::string& prefix, int rows, int columns);

// In its format and its order, with the columns filled up to whole blocks. `layer` must outlive it.
WeightSource read_layer(const Layer& layer);

}  // namespace keel::quantized
