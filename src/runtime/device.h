#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "base/function_ref.h"

namespace keel {

// Owned memory, aligned to at least 256 bytes. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

struct MemoryInfo {
  std::size_t total = 0;
  std::size_t available = 0;
};

// Work that was recorded once and replays on the same addresses.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;
};

// A place in a device's queue, which the host can wait for while later work runs.
class Fence {
 public:
  virtual ~Fence() = default;
  // Moves it to the end of what has been queued so far.
  virtual void place() = 0;
  virtual void wait() = 0;
};

// Memory and one in-order queue of work, used by one thread at a time. Work may still be running
// when a call returns, so host memory given to upload() or download() is the device's until
// synchronize(), or the wait for a later fence.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // True if device memory is the host's. Its pages cost nothing until they are first written.
  virtual bool is_host() const = 0;
  virtual MemoryInfo memory() const = 0;

  // The contents are undefined.
  virtual Buffer allocate(std::size_t bytes) = 0;
  // Host memory that transfers fastest.
  virtual Buffer allocate_staging(std::size_t bytes) = 0;

  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, std::byte value, std::size_t bytes) = 0;
  virtual void synchronize() = 0;
  // Unless a device knows better, waiting for it waits for everything.
  virtual std::unique_ptr<Fence> make_fence();

  // Has a thread of the host call `work` in its turn, in a graph too. It must not throw, or use
  // this device.
  virtual void queue_on_host(std::function<void()> work);

  virtual bool has_graphs() const { return false; }
  // Records what `work` queues, without running it. Needs has_graphs().
  virtual std::unique_ptr<Graph> capture(FunctionRef<void()> work);

  // Runs `work` to its end and returns the seconds that the device spent on it.
  virtual double time(FunctionRef<void()> work);
};

}  // namespace keel
