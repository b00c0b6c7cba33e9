#pragma once

#include "engine/cache_manager.h"
#include "engine/step_writer.h"
#include "runtime/message.h"
#include "state/step.h"

// What a leader and its followers say to each other.
namespace keel::engine {

// A leader's message starts with one, and goes on with a CacheShape and StepLimits, with
// StateCopies, or with a StepOrder and the step's arrays.
enum class Command { allocate, apply, forward, end };

// A follower's last report has the text of its failure, and if that is empty, this and its states.
struct Readiness {
  std::size_t cache_budget = 0;
  bool has_two_lanes = false;
};

void put_copies(Message& message, const StateCopies& copies);
StateCopies take_copies(Message& message);

struct StepOrder {
  ops::Batch batch;  // only its counts hold on another rank
  StepCounts counts;
  int first_unread;
  int unread;
  bool is_graph;
};

}  // namespace keel::engine
