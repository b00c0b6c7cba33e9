#include "backends/gpu/ranks/sharing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "backends/gpu/vendor_runtime.h"
#include "base/error.h"

namespace keel::gpu {
namespace {

using Handle = KEEL_VENDOR(IpcMemHandle_t);

static_assert(sizeof(Handle) == sizeof(SharedName));

// It takes the descriptor, and keeps it open for others to find.
Buffer map_for_card(Gpu& gpu, int descriptor, std::size_t bytes) {
  require(descriptor >= 0, "no memory can be shared: {}", std::strerror(errno));
  void* host = ::ftruncate(descriptor, static_cast<off_t>(bytes)) == 0
                   ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                   : MAP_FAILED;
  const int error = errno;
  const std::shared_ptr<void> mapping(host, [=](void* mapped) {
    if (mapped != MAP_FAILED) ::munmap(mapped, bytes);
    ::close(descriptor);
  });
  require(host != MAP_FAILED, "shared memory cannot be mapped: {}", std::strerror(error));
  gpu.stream();
  check(KEEL_VENDOR(HostRegister)(host, bytes, KEEL_VENDOR(HostRegisterMapped)), "pinning memory");
  void* on_card = nullptr;
  check(KEEL_VENDOR(HostGetDevicePointer)(&on_card, host, 0), "pinning memory");
  return {static_cast<std::byte*>(on_card),
          [mapping](std::byte*) { static_cast<void>(KEEL_VENDOR(HostUnregister)(mapping.get())); }};
}

}  // namespace

SharedMemory share_card_memory(Gpu& gpu, std::size_t bytes) {
  gpu.stream();
  void* data = nullptr;
  check(allocate_uncached(&data, bytes), "allocating a window");
  SharedMemory shared{{static_cast<std::byte*>(data),
                       [](std::byte* owned) { static_cast<void>(KEEL_VENDOR(Free)(owned)); }}};
  Handle handle{};
  check(KEEL_VENDOR(IpcGetMemHandle)(&handle, data), "sharing memory");
  std::memcpy(shared.name.data(), &handle, sizeof handle);
  return shared;
}

Buffer open_card_memory(Gpu& gpu, const SharedName& name, std::size_t) {
  gpu.stream();
  Handle handle{};
  std::memcpy(&handle, name.data(), sizeof handle);
  void* data = nullptr;
  check(KEEL_VENDOR(IpcOpenMemHandle)(&data, handle, KEEL_VENDOR(IpcMemLazyEnablePeerAccess)),
        "opening another card's memory");
  return {static_cast<std::byte*>(data),
          [](std::byte* opened) { static_cast<void>(KEEL_VENDOR(IpcCloseMemHandle)(opened)); }};
}

SharedMemory share_host_memory(Gpu& gpu, std::size_t bytes) {
  const int descriptor = ::memfd_create("keel window", MFD_CLOEXEC);
  SharedMemory shared{map_for_card(gpu, descriptor, bytes)};
  fmt::format("/proc/{}/fd/{}", ::getpid(), descriptor)
      .copy(shared.name.data(), shared.name.size() - 1);
  return shared;
}

Buffer open_host_memory(Gpu& gpu, const SharedName& name, std::size_t bytes) {
  // In another container, that number may be some other process's, with a file of its own.
  std::array<char, 32> target{};
  require(::readlink(name.data(), target.data(), target.size() - 1) > 0 &&
              std::string_view(target.data()).starts_with("/memfd:keel window"),
          "another rank's memory cannot be seen at {}", name.data());
  return map_for_card(gpu, ::open(name.data(), O_RDWR | O_CLOEXEC), bytes);
}

}  // namespace keel::gpu
