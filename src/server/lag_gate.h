#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace keel {

// Holds up the thread that makes a stream while its client is behind.
class LagGate {
 public:
  void set(bool is_lagging) {
    const std::lock_guard lock(mutex_);
    is_lagging_ = is_lagging;
    caught_up_.notify_one();
  }

  void pass(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    caught_up_.wait(lock, stop, [&] { return !is_lagging_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any caught_up_;
  bool is_lagging_ = false;
};

}  // namespace keel
