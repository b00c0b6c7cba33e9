#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "layers/loader.h"

namespace keel::models {

// Those that generation_config.json lists. Distilled models often list their teacher's, which
// they lack, so such a list counts as none, with a warning.
std::vector<layers::HeadPlace> read_alignment_heads(const Checkpoint& checkpoint);

}  // namespace keel::models
