#pragma once

#include <string>
#include <vector>

#include "backends/gpu/gpu.h"
#include "runtime/peers.h"

namespace keel::gpu {

// Every rank calls this, and gets the best way between their cards that works and is not
// `skipped`, or null if there is none.
std::unique_ptr<Peers> join_cards(Gpu& gpu, Links& links, RankRun stage,
                                  const std::vector<std::string>& skipped);

}  // namespace keel::gpu
