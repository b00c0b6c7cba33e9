#pragma once

#include <memory>

#include "ops/backend.h"

namespace keel {
class ThreadPool;
}

namespace keel::test {

// The emulators run the GPU kernels on the host, thousands of times slower than a GPU.
enum class Target { cpu, emulator32, emulator64, gpu };

inline constexpr Target kTargets[] = {Target::cpu, Target::emulator32, Target::emulator64,
                                      Target::gpu};

const char* name_of(Target target);

// Null if this build or this machine lacks the target. The test must then skip.
std::unique_ptr<ops::Backend> open_target(Target target, ThreadPool& pool);

}  // namespace keel::test
