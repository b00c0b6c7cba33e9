#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "engine/supervision.h"
#include "engine/turns.h"

namespace keel::ops {
class Plan;
}

namespace keel::engine {

// Stands between an engine's thread and its device: it takes turns with the other engines there,
// and notices a step that hangs. Only healthy() is for other threads.
class Supervisor {
 public:
  // On the host, it is also called between the plan's ops, if there is a plan.
  Supervisor(Supervision options, ops::Plan* plan);
  ~Supervisor();

  // Waits for its turn. A step that `has_streams` has been sized to the budget, so it is let run.
  void before_step(bool has_streams);
  // Call it before sleeping.
  void rest();

  // This engine's part of the stall budget.
  double share() const { return options_.stall_budget / player_.players(); }
  bool is_shared() const { return player_.players() > 1; }
  // A clock that stands still while others have the device.
  double seconds() const;

  bool healthy() const { return healthy_; }
  // Logs and reports the first failure.
  void fail(const std::string& reason);
  // What requests are told once it is not healthy.
  const std::string& failure() const { return failure_; }

 private:
  void offer(double shares);
  void watch();

  Supervision options_;
  ops::Plan* plan_;
  Turns::Player player_;
  bool has_streams_ = false;
  std::string failure_;
  std::atomic<bool> healthy_ = true;
  std::atomic<unsigned long> progress_ = 0;
  std::atomic<bool> is_waiting_ = false;  // for its turn

  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_busy_ = false;
  bool is_stopping_ = false;
  std::thread watchdog_;
};

}  // namespace keel::engine
