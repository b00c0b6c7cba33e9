#pragma once

#include <array>
#include <string>
#include <vector>

#include "checkpoint/stored_tensors.h"

namespace keel {

// Tools that drop the MTP head leave it to be added as one of these, which no index lists.
inline constexpr std::array kDraftHeadFiles = {"model_mtp.safetensors", "mtp.safetensors"};

inline constexpr const char* kPipelineIndex = "model_index.json";
// What diffusers has in place of model.safetensors.
inline constexpr const char* kDiffusersWeights = "diffusion_pytorch_model.safetensors";

// Reads the header of model.safetensors, or else those of the shards that its index names, and
// that of a draft head's file if those hold no head.
std::vector<StoredTensor> list_safetensors(const std::string& folder);

std::vector<StoredTensor> list_safetensors_file(const std::string& path);

}  // namespace keel
