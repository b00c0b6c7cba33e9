#pragma once

#include <memory>

#include "checkpoint/quantized/scheme.h"
#include "checkpoint/tensor_store.h"

namespace keel {

// Weights for timing, which depend on nothing but each tensor's name, shape and format. They keep
// activations near 1 and logits far from flat, and come at the speed of a copy. Projections take
// the scheme's first format.
std::unique_ptr<TensorStore> make_random_tensors(WeightFormat stored_format,
                                                 const quantized::Scheme& scheme = {});

}  // namespace keel
