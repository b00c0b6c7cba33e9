#pragma once

#include <memory>
#include <string>

#include "checkpoint/tensor_store.h"

namespace keel {

// Reads the header of model.safetensors, or else those of the shards that its index names.
std::unique_ptr<TensorStore> open_safetensors(const std::string& folder);

}  // namespace keel
