#include "text/jinja/budget.h"

#include "base/error.h"

namespace keel::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget() { current = this; }
Budget::~Budget() { current = nullptr; }

Reservation::Reservation(std::size_t bytes) : budget_(current) { grow(bytes); }

Reservation::~Reservation() {
  if (budget_) budget_->live_bytes_ -= bytes_;
}

void Reservation::grow(std::size_t bytes) {
  if (!budget_) return;
  require(bytes <= kMaxLiveBytes - budget_->live_bytes_, "memory passes the limit of {} MiB",
          kMaxLiveBytes >> 20);
  budget_->live_bytes_ += bytes;
  bytes_ += bytes;
}

void spend(std::size_t steps) {
  if (!current) return;
  require(steps <= kMaxSteps - current->steps_, "work passes the limit of {} steps", kMaxSteps);
  current->steps_ += steps;
}

Descent recurse() {
  spend(1);
  return {current->depth_, kMaxRecursion};
}

void check_text_size(std::size_t bytes) {
  require(bytes <= kMaxTextBytes, "text passes the limit of {} MiB", kMaxTextBytes >> 20);
}

void check_item_count(std::size_t items) {
  require(items <= kMaxItems, "a list passes the limit of {} items", kMaxItems);
}

void check_depth(int depth, int limit) {
  require(depth <= limit, "nesting passes the limit of {} levels", limit);
}

Descent::Descent(int& depth, int limit) : depth_(depth) {
  check_depth(depth + 1, limit);
  ++depth_;
}

}  // namespace keel::jinja
