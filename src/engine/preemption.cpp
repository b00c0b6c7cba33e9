// The part of the scheduler that takes memory back.

#include <algorithm>
#include <ranges>

#include "engine/scheduler.h"

namespace keel::engine {

bool Scheduler::make_room(const Sequence& sequence, int rows, int spare_pages) {
  while (!cache_.has_room(sequence.state, sequence.history, rows, spare_pages)) {
    if (!preempt_for(sequence)) return false;
  }
  return true;
}

// Takes the state of the last that holds any, be it running or not.
bool Scheduler::preempt_for(const Sequence& sequence) {
  for (const auto& held : held_ | std::views::reverse) {
    if (held->state.tokens == 0) continue;
    ++preemptions_;
    cache_.rewind(held->state, held->history, 0);
    return true;
  }
  Sequence* victim = last_idle_holder(sequence);
  const bool runs = !running_.empty() && running_.back()->rank() > sequence.rank() &&
                    (!victim || victim->rank() < running_.back()->rank());
  if (runs) victim = running_.back().get();
  if (!victim) return false;

  ++preemptions_;
  const auto granted = std::ranges::find(step_, victim, &Work::sequence);
  if (granted != step_.end()) {
    spend(*granted, -1);
    step_.erase(granted);
  }
  cache_.rewind(victim->state, victim->history, 0);
  if (!runs) return true;
  insert_by_rank(waiting_, std::move(running_.back()));
  running_.pop_back();
  return true;
}

// A fork or a beam that is not running. The sequence's own hold little that it does not, so they go
// last of all; but then whatever their rank, since a beam ahead of it may be waiting for it.
Sequence* Scheduler::last_idle_holder(const Sequence& sequence) const {
  const bool alone = running_.empty() || (running_.size() == 1 && running_[0].get() == &sequence);
  const auto may_lose = [&](const auto& other) {
    if (other->state.tokens == 0 || other.get() == &sequence) return false;
    return other->job == sequence.job ? alone : other->rank() > sequence.rank();
  };
  Sequence* last = nullptr;
  for (const Queue* queue : {&waiting_, &parked_}) {
    const auto found = std::find_if(queue->rbegin(), queue->rend(), may_lose);
    if (found != queue->rend() && (!last || last->rank() < (*found)->rank())) last = found->get();
  }
  return last;
}

}  // namespace keel::engine
