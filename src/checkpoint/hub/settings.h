#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace keel::hub {

// Empty counts as unset.
std::optional<std::string> environment(const char* name);

// What huggingface_hub's environment variables say.
std::filesystem::path cache_folder();
std::string endpoint();
std::optional<std::string> access_token();
bool is_offline();
// How long a connection may bring nothing.
std::chrono::seconds stall_limit();

}  // namespace keel::hub
