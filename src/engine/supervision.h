#pragma once

#include <functional>
#include <memory>
#include <string>

namespace keel {

class Turns;

// How any kind of engine keeps time and shares its device. Times are in seconds.
struct Supervision {
  // The longest that prompts, or other engines, may hold up a stream; 0 for no limit.
  double stall_budget = 0;
  double step_time_limit = 300;
  std::shared_ptr<Turns> turns;  // of the engines on one device; null if it is alone
  // Called once, from any thread, when the engine stops being healthy. After a step that hangs, the
  // engine cannot be destroyed.
  std::function<void(const std::string& reason)> on_failure;
};

}  // namespace keel
