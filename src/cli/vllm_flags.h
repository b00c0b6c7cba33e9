#pragma once

#include <string>
#include <vector>

namespace keel::cli {

// Lets a usual `vllm serve` line through. Flags may be spelt with underscores; vLLM's flags that
// change nothing here are taken out with a note; those that Keel cannot honour throw.
std::vector<std::string> without_vllm_flags(const std::vector<std::string>& arguments);

}  // namespace keel::cli
