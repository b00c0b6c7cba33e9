#pragma once

#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/stored_tensors.h"

namespace keel {

// Gives tensors the names of transformers' modules, where a model's makers have others. Those that
// already have them keep them.
std::vector<StoredTensor> with_usual_names(const Config& config, std::vector<StoredTensor> tensors);

}  // namespace keel
