#pragma once

#include <array>

#include "backends/gpu/gpu.h"

// Memory that the cards of several processes on one host can reach. All of these throw if they
// cannot. Nothing has a name in a file system, so nothing outlasts the processes.
namespace keel::gpu {

using SharedName = std::array<char, 64>;

struct SharedMemory {
  Buffer memory;  // as the card reaches it
  SharedName name{};
};

SharedMemory share_card_memory(Gpu& gpu, std::size_t bytes);
Buffer open_card_memory(Gpu& gpu, const SharedName& name, std::size_t bytes);

SharedMemory share_host_memory(Gpu& gpu, std::size_t bytes);
Buffer open_host_memory(Gpu& gpu, const SharedName& name, std::size_t bytes);

}  // namespace keel::gpu
