#pragma once

#include <cstddef>

namespace keel::jinja {

inline constexpr std::size_t kMaxSteps = 20'000'000;
inline constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxLiveBytes = std::size_t{512} << 20;
inline constexpr std::size_t kMaxItems = 1'000'000;
inline constexpr std::size_t kMaxRange = 100'000;  // as in Jinja's own sandbox
inline constexpr int kMaxNesting = 200;            // of syntax, and of lists and dicts
inline constexpr int kMaxRecursion = 1000;

class Descent;

// Meters the work, memory and recursion of one rendering. While it lives, all that its thread does
// with values is charged to it, and passing a limit throws. Values must not outlive their budget.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  friend class Reservation;
  friend void spend(std::size_t steps);
  friend Descent recurse();

  std::size_t steps_ = 0;
  std::size_t live_bytes_ = 0;
  int depth_ = 0;
};

// Memory that counts against the thread's budget, if there is one, until it is released.
class Reservation {
 public:
  explicit Reservation(std::size_t bytes = 0);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  void grow(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

// A step is about the cost of evaluating one small expression.
void spend(std::size_t steps);
inline void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 64); }
inline void spend_on_characters(std::size_t characters) { spend(1 + characters / 4); }

// To be called before building something that may be far larger than its inputs.
void check_text_size(std::size_t bytes);
void check_item_count(std::size_t items);

// One level of recursion, for as long as it lives.
class Descent {
 public:
  Descent(int& depth, int limit);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

// Charges a step and a level of recursion to the thread's budget, which must exist.
[[nodiscard]] Descent recurse();

void check_depth(int depth, int limit);

}  // namespace keel::jinja
