#pragma once

#include "checkpoint/stored_tensors.h"

namespace keel::torch {

// The float tensors of a dictionary that torch.save has written. They may share their bytes. Other
// entries are passed over, and nothing in the file is run.
std::vector<StoredTensor> list_state_dict(const std::string& path);

}  // namespace keel::torch
