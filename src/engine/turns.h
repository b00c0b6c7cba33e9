#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace keel {

// Lets the engines of one device use it one at a time, in the order in which they asked.
class Turns {
 public:
  // One engine's place, for its own thread.
  class Player {
   public:
    // With no `turns` it is always this one's.
    explicit Player(Turns* turns) : turns_(turns) {}
    Player(const Player&) = delete;
    ~Player() { leave(); }

    // These two do nothing if it has the turn already, or has not.
    void take();
    void leave();
    // If it has had the turn for so long, lets all those that wait have theirs.
    void offer(double after_seconds);

    // Those that have the turn or want it.
    int players() const { return turns_ != nullptr ? turns_->players_.load() : 1; }
    // All that it has spent waiting.
    double waited_seconds() const { return waited_seconds_; }

   private:
    using Clock = std::chrono::steady_clock;

    void wait_for_ticket(std::unique_lock<std::mutex>& lock);

    Turns* turns_;
    bool has_turn_ = false;
    Clock::time_point since_;
    double waited_seconds_ = 0;
  };

 private:
  std::mutex mutex_;
  std::condition_variable passed_;
  unsigned long next_ticket_ = 0;
  unsigned long serving_ = 0;
  std::atomic<int> players_ = 0;
};

}  // namespace keel
