#pragma once

#include "checkpoint/tensor_store.h"

namespace keel::fuzz {

// Reads a tensor as a model would, if the store has it in this shape. A refusal ends only this
// call.
void check_weight(const TensorStore& store, const TensorSpec& spec);

}  // namespace keel::fuzz
