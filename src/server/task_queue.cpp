#include "server/task_queue.h"

#include <utility>

namespace keel {

TaskQueue::TaskQueue(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
}

void TaskQueue::post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    tasks_.push_back({std::move(task), {}});
  }
  posted_.notify_one();
}

bool TaskQueue::try_post(std::function<void()> task, std::stop_token cancelled, std::size_t most) {
  const std::lock_guard lock(mutex_);
  std::erase_if(tasks_, [](const Task& waiting) { return waiting.cancelled.stop_requested(); });
  if (tasks_.size() >= most) return false;
  if (!stopped_) tasks_.push_back({std::move(task), std::move(cancelled)});
  posted_.notify_one();
  return true;
}

void TaskQueue::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  tasks_.clear();
}

void TaskQueue::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return stopped_ || !tasks_.empty(); });
    if (stopped_) return;
    const std::function<void()> task = std::move(tasks_.front().run);
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace keel
