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
  require(bytes <= max_live_bytes - budget_->live_bytes_, "memory passes the limit of {} MiB",
          max_live_bytes >> 20);
  budget_->live_bytes_ += bytes;
  bytes_ += bytes;
}

void spend(std::size_t steps) {
  if (!current) return;
  require(steps <= max_steps - current->steps_, "work passes the limit of {} steps", max_steps);
  current->steps_ += steps;
}

void check_text_size(std::size_t bytes) {
  require(bytes <= max_text_bytes, "text passes the limit of {} MiB", max_text_bytes >> 20);
}

void check_item_count(std::size_t items) {
  require(items <= max_items, "a list passes the limit of {} items", max_items);
}

void check_depth(int depth, int limit) {
  require(depth <= limit, "nesting passes the limit of {} levels", limit);
}

Descent::Descent(int& depth, int limit) : depth_(depth) {
  check_depth(depth + 1, limit);
  ++depth_;
}

}  // namespace keel::jinja
