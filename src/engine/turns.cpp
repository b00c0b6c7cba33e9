#include "engine/turns.h"

#include <utility>

namespace keel {

void Turns::Player::take() {
  if (turns_ == nullptr || std::exchange(has_turn_, true)) return;
  std::unique_lock lock(turns_->mutex_);
  ++turns_->players_;
  wait_for_ticket(lock);
}

void Turns::Player::leave() {
  if (!std::exchange(has_turn_, false)) return;
  const std::lock_guard lock(turns_->mutex_);
  --turns_->players_;
  ++turns_->serving_;
  turns_->passed_.notify_all();
}

void Turns::Player::offer(double after_seconds) {
  if (!has_turn_ || players() == 1 ||
      Clock::now() - since_ < std::chrono::duration<double>(after_seconds))
    return;
  std::unique_lock lock(turns_->mutex_);
  ++turns_->serving_;
  turns_->passed_.notify_all();
  wait_for_ticket(lock);
}

void Turns::Player::wait_for_ticket(std::unique_lock<std::mutex>& lock) {
  const Clock::time_point asked = Clock::now();
  const unsigned long ticket = turns_->next_ticket_++;
  turns_->passed_.wait(lock, [&] { return turns_->serving_ == ticket; });
  since_ = Clock::now();
  waited_seconds_ += std::chrono::duration<double>(since_ - asked).count();
}

}  // namespace keel
