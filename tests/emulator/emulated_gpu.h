#pragma once

#include <memory>

#include "backends/gpu/gpu.h"

namespace keel::emulator {

// A GPU in host memory, with graphs. Its launch() takes an emulator::Kernel. With waves of 32 it
// has tensor cores, as an NVIDIA card does; with 64 it has only the portable kernels.
std::unique_ptr<gpu::Gpu> make_gpu(int wave_size);

}  // namespace keel::emulator
