#pragma once

#include <cstddef>

#include "engine/engine.h"

namespace keel::engine {

// The bytes that the cache may take of what is free now. `asked` is what the user's own
// --max-model-len takes, or 0. Throws for options that cannot be met.
std::size_t cache_budget(const Device& device, const EngineOptions& options, std::size_t asked);

}  // namespace keel::engine
