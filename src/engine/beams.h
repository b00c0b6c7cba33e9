#pragma once

#include <span>

#include "engine/scheduler.h"

namespace keel::engine {

// Hands a beam's candidates to its search, and has it wait for the others. After the last, each
// beam becomes one of the best continuations; or the search ends, its choices go to the sink and
// its beams are left standing for none. Returns false if it ended with no choices to give.
bool advance_beam(Sequence& beam, std::span<const ops::Candidate> candidates,
                  std::span<const ops::TokenScore> top, Scheduler& scheduler, CacheManager& cache);

}  // namespace keel::engine
