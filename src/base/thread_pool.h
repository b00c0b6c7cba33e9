#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace keel {

// Runs loops on a fixed set of threads, the caller among them. Workers spin briefly between
// loops, since a forward pass issues hundreds, and then sleep.
class ThreadPool {
 public:
  using Body = FunctionRef<void(int index, int worker)>;

  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `body` for each index below `count`, in any order, with `worker` below size(), and
  // rethrows the first exception. One loop runs at a time, and loops do not nest.
  void for_each(int count, Body body);

 private:
  void serve(int worker);
  void drain(int worker);

  std::vector<std::thread> workers_;
  std::mutex loop_mutex_;
  const Body* body_ = nullptr;
  int count_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<std::uint32_t> generation_ = 0;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

}  // namespace keel
