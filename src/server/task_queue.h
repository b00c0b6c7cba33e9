#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace keel {

// Threads that start tasks in the order posted, and sleep when there are none.
class TaskQueue {
 public:
  explicit TaskQueue(int threads);
  ~TaskQueue() { stop(); }

  // `task` must not throw.
  void post(std::function<void()> task);

  // The tasks that have not started.
  std::size_t waiting() const;

  // Waits for the tasks that have started. The others, and any posted later, never run.
  void stop();

 private:
  void serve();

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  bool stopped_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace keel
