#pragma once

#include <memory>

#include "backends/gpu/gpu.h"
#include "ops/backend.h"

namespace keel {
class ThreadPool;
}

namespace keel::gpu {

// `pool` reads weights, and must outlive the backend.
std::unique_ptr<ops::Backend> make_backend(std::unique_ptr<Gpu> gpu, ThreadPool& pool);

}  // namespace keel::gpu
