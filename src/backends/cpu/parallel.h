#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "base/rounding.h"
#include "base/thread_pool.h"

namespace keel::cpu {

// Calls body(index, worker) for each index below `count`. Threads claim runs of neighbours, long
// at first so that they stream through memory, and down to `grain` so that they end together.
template <class Body>
void for_each_in_runs(ThreadPool& pool, int count, int grain, const Body& body) {
  alignas(64) std::atomic<int> next = 0;
  pool.for_each(std::min(pool.size(), ceil_div(count, grain)), [&](int, int worker) {
    for (int first = next; first < count;) {
      const int end = std::min(count, first + std::max(grain, (count - first) / (2 * pool.size())));
      if (!next.compare_exchange_weak(first, end)) continue;
      for (int index = first; index < end; ++index) body(index, worker);
      first = next;
    }
  });
}

// A grain for passes over rows: with fewer values, handing them to another core costs more.
inline int rows_worth_a_thread(int columns) { return ceil_div(16384, columns); }

// Cuts scratch memory into arrays that share no cache line. With no memory it only measures.
class Carver {
 public:
  explicit Carver(void* memory = nullptr) : memory_(static_cast<std::byte*>(memory)) {}

  template <class T>
  T* take(std::size_t count) {
    const std::size_t offset = used_;
    used_ += round_up(count * sizeof(T), 64);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + offset) : nullptr;
  }

  std::size_t used() const { return used_; }

 private:
  std::byte* memory_;
  std::size_t used_ = 0;
};

}  // namespace keel::cpu
