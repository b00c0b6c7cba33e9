#pragma once

#include <string>

#include "checkpoint/stored_tensors.h"
#include "tensor/trellis.h"

// `prefix` is a layer's name and a dot. These throw, naming a tensor, unless the layer's tensors
// make a matrix of that size.
namespace keel::quantized {

TrellisShape exl3_shape(const StoredTensors& tensors, const std::string& prefix, int rows,
                        int columns);
TrellisSource open_exl3(const StoredTensors& tensors, const std::string& prefix, int rows,
                        int columns);

}  // namespace keel::quantized
