#include "runtime/device.h"

#include <chrono>

#include "base/error.h"

namespace keel {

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
