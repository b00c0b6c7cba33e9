#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace keel {

class Device;

// One use of a device's memory.
struct MemoryPart {
  std::string name;
  std::size_t bytes = 0;
};

namespace engine {

// One line that leaves out the empty parts. On a GPU it adds what else the card holds, and sets
// the total against the `share` of the card that may be used, if there is one.
std::string describe_memory(std::vector<MemoryPart> parts, const Device& device,
                            std::optional<double> share);

}  // namespace engine
}  // namespace keel
