#include "runtime/host_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/host_limits.h"
#include "base/units.h"

namespace keel {

MemoryInfo HostDevice::memory() const { return {total_host_memory(), available_host_memory()}; }

Buffer HostDevice::allocate(std::size_t bytes) {
  // Small buffers come from the heap, where AddressSanitizer sees their ends.
  if (bytes < kMiB) {
    constexpr std::align_val_t kAlignment{256};
    return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
            [](std::byte* data) { ::operator delete(data, kAlignment); }};
  }
  void* mapped = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(mapped != MAP_FAILED, "out of memory: cannot reserve {}", format_bytes(bytes));
  return {static_cast<std::byte*>(mapped), [bytes](std::byte* data) { ::munmap(data, bytes); }};
}

void HostDevice::copy(void* to, const void* from, std::size_t bytes) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void HostDevice::fill(void* to, std::byte value, std::size_t bytes) {
  std::fill_n(static_cast<std::byte*>(to), bytes, value);
}

}  // namespace keel
