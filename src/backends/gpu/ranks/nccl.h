#pragma once

#include "backends/gpu/gpu.h"
#include "runtime/peers.h"

namespace keel::gpu {

// NCCL, or on AMD cards RCCL, which has its interface. It only moves bytes, since its own sums
// change their order with the size. Every rank calls this, and all throw if one cannot have it.
std::unique_ptr<Peers> nccl_peers(Gpu& gpu, Links& links, RankRun stage);

}  // namespace keel::gpu
