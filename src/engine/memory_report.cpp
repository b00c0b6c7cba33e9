#include "engine/memory_report.h"

#include <algorithm>

#include "base/units.h"
#include "runtime/device.h"

namespace keel::engine {

std::string describe_memory(std::vector<MemoryPart> parts, const Device& device,
                            std::optional<double> share) {
  const auto [total, available] = device.memory();
  std::size_t used = 0;
  for (const MemoryPart& part : parts) used += part.bytes;
  if (!device.is_host()) {
    const std::size_t others = std::max(total - available, used) - used;
    parts.push_back({"driver and others", others});
    used += others;
  }

  std::string line;
  for (const auto& [name, bytes] : parts) {
    if (bytes > 0)
      line += fmt::format("{}{} {}", line.empty() ? "" : ", ", name, format_bytes(bytes));
  }
  const bool limited = share && !device.is_host();
  const std::size_t limit = limited ? static_cast<std::size_t>(*share * total) : total;
  return fmt::format("memory: {}; in all {} of {}{}", line, format_bytes(used), format_bytes(limit),
                     limited ? " allowed" : "");
}

}  // namespace keel::engine
