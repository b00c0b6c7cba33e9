#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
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
  // False if `most` others still wait. One that is cancelled first loses its place, and may not
  // run.
  [[nodiscard]] bool try_post(std::function<void()> task, std::stop_token cancelled,
                              std::size_t most);

  // Waits for the tasks that have started. The others, and any posted later, never run.
  void stop();

 private:
  struct Task {
    std::function<void()> run;
    std::stop_token cancelled;
  };

  void serve();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> tasks_;
  bool stopped_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace keel
