#pragma once

#include <memory>
#include <string>

#include "base/json.h"
#include "checkpoint/gguf/tensors.h"

// What transformers would keep in config.json and generation_config.json for the same model.
namespace keel::gguf {

std::shared_ptr<const Json> make_config(const Config& metadata, const Tensors& tensors);
std::shared_ptr<const Json> make_generation_config(const Config& metadata);

}  // namespace keel::gguf
