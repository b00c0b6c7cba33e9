#include "engine/memory_budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "runtime/device.h"

namespace keel {
namespace {

// Cached prefixes stay resident, so on the host the cache would in time fill whatever it is given.
constexpr std::size_t kHostCacheBytes = 4 * kGiB;
// Graphs and lazily loaded kernels take device memory after the cache has been sized.
constexpr std::size_t kGpuHeadroom = 512 * kMiB;

}  // namespace

// On a small card, the activations of the longer step would take much of the cache's room.
int default_max_rows(const Device& device, const EngineOptions& options) {
  if (device.is_host()) return 512;
  const double allowed =
      options.gpu_memory_utilization * static_cast<double>(device.memory().total);
  return allowed < 32.0 * kGiB ? 2048 : 4096;
}

std::size_t engine::cache_budget(const Device& device, const EngineOptions& options,
                                 std::size_t asked) {
  const auto [total, available] = device.memory();
  if (options.cache_bytes) {
    require(*options.cache_bytes <= available,
            "--kv-cache-memory-bytes asks for {}, but {} has {} free",
            format_bytes(*options.cache_bytes), device.name(), format_bytes(available));
    return *options.cache_bytes;
  }
  if (device.is_host()) {
    return std::max(std::min(kHostCacheBytes, available / 2), std::min(asked, available));
  }
  const double share = options.gpu_memory_utilization;
  require(share > 0 && share <= 1, "--gpu-memory-utilization must be above 0 and at most 1, not {}",
          share);
  const auto allowed = static_cast<std::size_t>(share * static_cast<double>(total));
  return allowed - std::min(allowed, total - available + kGpuHeadroom);
}

}  // namespace keel
