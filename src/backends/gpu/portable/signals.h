#pragma once

#include "backends/gpu/gpu.h"
#include "ops/kernel.h"

namespace keel::gpu::portable {

// The ops of convolutional models, which make sound or pixels.
void add_signals(Gpu& gpu, ops::KernelTable& kernels);

}  // namespace keel::gpu::portable
