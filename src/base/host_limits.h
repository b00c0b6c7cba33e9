#pragma once

#include <cstddef>

// What this process may use, within its affinity mask and its container's limits.
namespace keel {

int usable_cores();
std::size_t total_host_memory();
std::size_t available_host_memory();

}  // namespace keel
