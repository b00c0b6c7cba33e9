#include "base/host_limits.h"

#include <sched.h>

#include <algorithm>
#include <set>
#include <string>

#include "base/cgroup.h"
#include "base/system_files.h"

namespace keel {
namespace {

using std::filesystem::path;

std::size_t physical_cores(const path& root) {
  // The call fails if the mask is narrower than the kernel's, which may exceed one cpu_set_t.
  constexpr int kMostCpus = 8192;
  cpu_set_t allowed[kMostCpus / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return 1;
  std::set<std::size_t> cores;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed)) continue;
    const path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    cores.insert(first_number(folder / "topology/thread_siblings_list").value_or(cpu));
  }
  return cores.size();
}

std::size_t meminfo_bytes(const path& root, const std::string& key) {
  return number_after(root / "proc/meminfo", key).value_or(0) * 1024;
}

}  // namespace

int usable_cores(const path& root) {
  return static_cast<int>(std::min(physical_cores(root), read_cgroup_limits(root).cores));
}

std::size_t total_host_memory(const path& root) {
  return std::min(meminfo_bytes(root, "MemTotal:"), read_cgroup_limits(root).memory);
}

std::size_t available_host_memory(const path& root) {
  return std::min(meminfo_bytes(root, "MemAvailable:"), read_cgroup_limits(root).free_memory);
}

}  // namespace keel
