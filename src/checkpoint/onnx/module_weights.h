#pragma once

#include "checkpoint/onnx/graph.h"

namespace keel::onnx {

// The weights of a graph that PyTorch has exported, named after the modules that its nodes came
// from, as in `blocks.0.attn.query.weight`. A Linear's is inputs by outputs, and a convolution's
// has any batch norm after it folded in.
std::vector<StoredTensor> module_weights(const Graph& graph);

}  // namespace keel::onnx
