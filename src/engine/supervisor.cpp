#include "engine/supervisor.h"

#include <utility>

#include "base/log.h"
#include "ops/plan.h"

namespace keel::engine {
namespace {

// How long a turn lasts, in shares of the budget, if it ends between steps or inside one.
constexpr double kBetweenSteps = 0.25;
constexpr double kInsideStep = 0.6;
constexpr double kInsideStreamingStep = 2;
// A process that was stopped for a while wakes once, so it is not taken for one that hangs.
constexpr int kLooks = 4;

}  // namespace

Supervisor::Supervisor(Supervision options, ops::Plan* plan)
    : options_(std::move(options)),
      plan_(plan != nullptr && plan->backend().device().is_host() ? plan : nullptr),
      player_(options_.turns.get()),
      watchdog_([this] { watch(); }) {
  if (plan_ == nullptr) return;
  // An encoder's pass may take seconds there, and cannot be cut into steps.
  plan_->between_ops = [this] {
    ++progress_;
    if (options_.stall_budget > 0) offer(has_streams_ ? kInsideStreamingStep : kInsideStep);
  };
}

Supervisor::~Supervisor() {
  if (plan_ != nullptr) plan_->between_ops = nullptr;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  watchdog_.join();
}

void Supervisor::before_step(bool has_streams) {
  has_streams_ = has_streams;
  ++progress_;
  offer(kBetweenSteps);
  player_.take();
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_busy_, true)) changed_.notify_one();
}

void Supervisor::rest() {
  player_.leave();
  const std::lock_guard lock(mutex_);
  is_busy_ = false;
}

void Supervisor::offer(double shares) {
  if (!is_shared()) return;
  is_waiting_ = true;
  player_.offer(shares * share());
  is_waiting_ = false;
}

double Supervisor::seconds() const {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double>(now).count() - player_.waited_seconds();
}

void Supervisor::fail(const std::string& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (!healthy_) return;
    failure_ = "the engine has stopped: " + reason;
    healthy_ = false;
  }
  log::error("{}", failure_);
  if (options_.on_failure) options_.on_failure(failure_);
}

void Supervisor::watch() {
  const std::chrono::duration<double> interval(options_.step_time_limit / kLooks);
  std::unique_lock lock(mutex_);
  for (int looks = 0; looks < kLooks;) {
    changed_.wait(lock, [this] { return is_busy_ || is_stopping_; });
    const unsigned long before = progress_;
    if (changed_.wait_for(lock, interval, [this] { return is_stopping_; })) return;
    looks = is_busy_ && !is_waiting_ && progress_ == before ? looks + 1 : 0;
  }
  lock.unlock();
  fail(fmt::format("a step has made no progress for {} s (--step-timeout)",
                   options_.step_time_limit));
}

}  // namespace keel::engine
