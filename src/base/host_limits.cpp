#include "base/host_limits.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <set>
#include <string>

#include "base/rounding.h"

namespace keel {
namespace {

// Empty if the file is absent or holds a word such as "max".
std::optional<std::size_t> first_number(const std::string& path) {
  std::size_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

std::size_t number_after(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::size_t number = 0; word == key && file >> number) return number;
  }
  return 0;
}

int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::set<std::size_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string topology = "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology";
    cores.insert(first_number(topology + "/thread_siblings_list").value_or(cpu));
  }
  return static_cast<int>(cores.size());
}

}  // namespace

int usable_cores() {
  std::size_t cores = physical_cores();
  std::size_t quota = 0;
  std::size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, ceil_div(quota, period));
  }
  return std::max(static_cast<int>(cores), 1);
}

std::size_t total_host_memory() {
  constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();
  return std::min(number_after("/proc/meminfo", "MemTotal:") * 1024,
                  first_number("/sys/fs/cgroup/memory.max").value_or(kUnlimited));
}

std::size_t available_host_memory() {
  const std::size_t available = number_after("/proc/meminfo", "MemAvailable:") * 1024;
  const auto limit = first_number("/sys/fs/cgroup/memory.max");
  if (!limit) return available;
  // Cached files count towards the limit too, but the kernel drops them on demand.
  const std::size_t held = number_after("/sys/fs/cgroup/memory.stat", "anon");
  return std::min(available, *limit - std::min(*limit, held));
}

}  // namespace keel
