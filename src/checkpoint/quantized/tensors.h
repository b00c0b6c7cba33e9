#pragma once

#include <memory>
#include <string>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/stored_tensors.h"

namespace keel::quantized {

// Safetensors in which a matrix may be several tensors, as `quantization_config` describes. Models
// ask for it as "<layer>.weight" all the same.
std::unique_ptr<TensorStore> open_tensors(const Config& quantization_config, std::string folder,
                                          std::vector<StoredTensor> tensors);

}  // namespace keel::quantized
