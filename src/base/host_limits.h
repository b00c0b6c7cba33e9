#pragma once

#include <cstddef>
#include <filesystem>

// What this process may use, within its affinity mask and its control groups' limits. `root` is
// the folder that holds `proc` and `sys`.
namespace keel {

int usable_cores(const std::filesystem::path& root = "/");
std::size_t total_host_memory(const std::filesystem::path& root = "/");
std::size_t available_host_memory(const std::filesystem::path& root = "/");

}  // namespace keel
