#include "runtime/device.h"

#include <chrono>
#include <utility>

#include "base/error.h"

namespace keel {
namespace {

class FullFence final : public Fence {
 public:
  explicit FullFence(Device& device) : device_(device) {}

  void place() override {}
  void wait() override { device_.synchronize(); }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<Fence> Device::make_fence() { return std::make_unique<FullFence>(*this); }

void Device::queue_on_host(std::function<void()> work) {
  synchronize();
  std::exchange(work, nullptr)();
}

std::unique_ptr<Graph> Device::capture(FunctionRef<void()>) {
  fail("{} cannot record graphs", name());
}

double Device::time(FunctionRef<void()> work) {
  synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace keel
