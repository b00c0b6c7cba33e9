#include "base/thread_pool.h"

#include <chrono>
#include <utility>

namespace keel {
namespace {

// Longer than the gap between two steps, so a busy engine never pays for a wake-up.
constexpr std::chrono::microseconds kSpinTime{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class T>
T await_change(const std::atomic<T>& value, T seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 64; ++spin) {
      if (const T now = value.load(); now != seen) return now;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  value.wait(seen);
  return value.load();
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int worker = 1; worker < threads; ++worker) {
    workers_.emplace_back([this, worker] { serve(worker); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::for_each(int count, Body body) {
  const std::lock_guard lock(loop_mutex_);
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) body(index, 0);
    return;
  }
  body_ = &body;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  ++generation_;
  generation_.notify_all();
  drain(0);
  // Waits for indices, not for workers: one that was descheduled before claiming delays nobody.
  for (int left = unfinished_; left != 0;) left = await_change(unfinished_, left);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int worker) {
  for (std::uint32_t seen = 0; !stopping_;) {
    seen = await_change(generation_, seen);
    drain(worker);
  }
}

void ThreadPool::drain(int worker) {
  int finished = 0;
  // A successful claim proves that the loop is still open, and so that body_ and count_ are its.
  for (int left; (left = unclaimed_.fetch_sub(1)) > 0; ++finished) {
    try {
      (*body_)(count_ - left, worker);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

}  // namespace keel
