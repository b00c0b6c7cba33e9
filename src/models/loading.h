#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "layers/precision.h"
#include "models/registry.h"

// What the loaders of all kinds of model share.
namespace keel::models {

layers::Precision choose_precision(WeightFormat stored, const Device& device,
                                   const ModelOptions& options);

// The first number among a tensor name's parts, or -1.
int layer_of(std::string_view name);
bool is_draft_head(std::string_view name);
bool is_vision(std::string_view name);

// Warns of the tensors that a model has left unused, and throws if one lies beyond its layers.
void review_unused(const Checkpoint& checkpoint, const std::vector<std::string>& names, int layers);

}  // namespace keel::models
