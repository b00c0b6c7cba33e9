#pragma once

#include <memory>

#include "ops/backend.h"

namespace keel {
class ThreadPool;
}

namespace keel::cpu {

// Lists every kernel that was compiled, widest instruction set first. Those that this processor
// cannot run object.
std::unique_ptr<ops::Backend> make_backend(ThreadPool& pool);

}  // namespace keel::cpu
