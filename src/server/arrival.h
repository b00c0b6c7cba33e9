#pragma once

#include <chrono>
#include <memory>

namespace keel {

// What a request's work keeps for as long as it uses its model.
struct Arrival {
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  std::shared_ptr<const void> lease;  // keeps the model from being unloaded
};

}  // namespace keel
