#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>

namespace keel {

// The tightest limits on this process's control group, of version 1 or 2, and on those above it.
struct CgroupLimits {
  static constexpr std::size_t kNone = std::numeric_limits<std::size_t>::max();

  std::size_t cores = kNone;  // the quota of processor time, rounded up
  std::size_t memory = kNone;
  std::size_t free_memory = kNone;
};

// `root` is the folder that holds `proc` and the mounts.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root);

}  // namespace keel
