#pragma once

#include <filesystem>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/remote.h"

namespace keel::hub {

// Brings what the cache lacks of the main branch. Returns the snapshot, or the GGUF file in it.
std::filesystem::path fetch(RemoteRepo& remote, const RepoCache& cache, HubFiles files,
                            const std::string& tag);

}  // namespace keel::hub
