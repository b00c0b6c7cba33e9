#pragma once

#include <string_view>

#include "engine/speculation_options.h"

namespace keel::cli {

// Reads vLLM's --speculative-config. Throws an Error that names the key.
SpeculationOptions read_speculative_config(std::string_view text);

}  // namespace keel::cli
