#include "base/cgroup.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <vector>

#include "base/rounding.h"
#include "base/system_files.h"

namespace keel {
namespace {

using std::filesystem::path;

bool lists(const std::string& commas, const std::string& name) {
  return ("," + commas + ",").find("," + name + ",") != std::string::npos;
}

struct Membership {
  path group;
  bool version1 = false;
};

// Lines are "id:controllers:group". Version 2 lists none, and has those that version 1 leaves.
Membership membership_of(const path& root, const std::string& controller) {
  Membership unified;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (lists(controllers, controller)) return {group, true};
    if (controllers.empty()) unified.group = group;
  }
  return unified;
}

// mountinfo writes blanks and backslashes as a backslash and three octal digits.
path unescape(std::string text) {
  for (std::size_t at = 0; at + 4 <= text.size(); ++at) {
    if (text[at] != '\\') continue;
    unsigned char byte = 0;
    std::from_chars(&text[at + 1], &text[at + 4], byte, 8);
    text.replace(at, 4, 1, static_cast<char>(byte));
  }
  return text;
}

struct Mount {
  path top;  // the group at the mount point: without a cgroup namespace, a container's own
  path point;
  std::string type;
  std::string options;
};

Mount parse_mount(const std::string& line) {
  std::istringstream words(line);
  std::string skipped;
  std::string top;
  std::string point;
  words >> skipped >> skipped >> skipped >> top >> point;
  while (words >> skipped && skipped != "-") continue;
  Mount mount{unescape(top), unescape(point)};
  words >> mount.type >> skipped >> mount.options;
  return mount;
}

// The folders of this process's group and of those above it, as far up as they are mounted.
std::vector<path> folders_of(const path& root, const std::string& controller) {
  const Membership member = membership_of(root, controller);
  std::vector<path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const Mount mount = parse_mount(line);
    const bool controls = member.version1
                              ? mount.type == "cgroup" && lists(mount.options, controller)
                              : mount.type == "cgroup2";
    const path below = member.group.lexically_relative(mount.top);
    if (!controls || below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / mount.point.relative_path());
    for (const path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

std::size_t cores_of(const path& folder) {
  std::size_t quota = 0;
  std::size_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    quota = first_number(folder / "cpu.cfs_quota_us").value_or(0);
    period = first_number(folder / "cpu.cfs_period_us").value_or(0);
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : CgroupLimits::kNone;
}

std::size_t memory_limit_of(const path& folder) {
  // Version 1 also tells of limits on groups that a container cannot see.
  std::size_t limit = number_after(folder / "memory.stat", "hierarchical_memory_limit")
                          .value_or(CgroupLimits::kNone);
  // Beyond memory.high a process lives on, but is all but stopped.
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, first_number(folder / name).value_or(limit));
  }
  return limit;
}

// Cached files count towards a limit too, but the kernel drops them on demand.
std::size_t memory_held_by(const path& folder) {
  const auto bytes = [&](const char* version1, const char* version2) {
    const path stat = folder / "memory.stat";
    return number_after(stat, version1).value_or(number_after(stat, version2).value_or(0));
  };
  return bytes("total_rss", "anon") + bytes("total_shmem", "shmem");
}

}  // namespace

CgroupLimits read_cgroup_limits(const path& root) {
  CgroupLimits limits;
  for (const path& folder : folders_of(root, "cpu")) {
    limits.cores = std::min(limits.cores, cores_of(folder));
  }
  for (const path& folder : folders_of(root, "memory")) {
    const std::size_t limit = memory_limit_of(folder);
    if (limit == CgroupLimits::kNone) continue;
    limits.memory = std::min(limits.memory, limit);
    limits.free_memory =
        std::min(limits.free_memory, limit - std::min(limit, memory_held_by(folder)));
  }
  return limits;
}

}  // namespace keel
