#pragma once

#include <string>
#include <vector>

#include "layers/norm.h"
#include "ops/linear.h"

namespace keel::layers {

// One or more projections of the same input.
struct LinearSpec {
  struct Part {
    std::string name;  // without the suffix
    int outputs;
    bool unbiased = false;    // it has no bias, though the others do
    std::vector<Range> kept;  // of its outputs, if not all
  };

  Norm norm;
  bool keeps_norm = false;  // as for the op
  int inputs = 0;
  std::vector<Part> parts;  // for swiglu, the gate and then the up projection
  bool bias = false;
  ops::Epilogue epilogue = ops::Epilogue::none;
  ops::GateLimit limit;
  const char* weight_suffix = ".weight";
  bool transposed = false;
  bool stays_float = false;       // as in TensorSpec
  std::vector<int> stored_shape;  // likewise, for a weight of one part
  Arrange arrange_outputs;        // of the weight and the bias; it moves only the first part
  Arrange arrange_inputs;         // of the weight
  Arrange arrange_values;         // as in WeightSpec
  bool float_output = false;      // fp32 rather than the activation type
  // For a block's last projection. Only these inputs are taken, and the ranks sum their results.
  Share share;
  Range kept_inputs;

  void keep_inputs(const Share& own, Range kept) {
    share = own;
    kept_inputs = kept;
    bias &= own.is_first();
    arrange_inputs = [kept](const WeightSource& source) {
      return slice_columns(source, kept.first, kept.count);
    };
  }
};

}  // namespace keel::layers
