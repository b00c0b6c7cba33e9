#pragma once

#include "engine/engine.h"
#include "engine/scheduler.h"
#include "engine/state_memory.h"
#include "state/decoder.h"

namespace keel::engine {

// What the runner's fixed buffers are sized for.
struct StepLimits {
  StepBudget budget;
  int logit_rows = 0;    // computed at a time
  int page_entries = 0;  // in all of a step's page lists
  bool axes = false;     // rows have Batch::axis_positions
};

struct CacheSize {
  CacheShape shape;
  int max_model_len = 0;
  std::size_t bytes = 0;
};

// Both throw for options that cannot be met.
StepLimits size_steps(const Decoder& decoder, const ops::Plan& plan, const EngineOptions& options);
// Call once all else is allocated: the cache takes what is left.
CacheSize size_cache(const DecoderInfo& model, const StateLayout& layout, const ops::Plan& plan,
                     const EngineOptions& options);

}  // namespace keel::engine
