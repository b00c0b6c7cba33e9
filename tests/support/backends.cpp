#include "support/backends.h"

#include "backends/cpu/backend.h"

namespace keel::test {

const char* name_of(Target target) {
  switch (target) {
    case Target::cpu: return "cpu";
    case Target::emulator32: return "emulator32";
    case Target::emulator64: return "emulator64";
    case Target::gpu: break;
  }
  return "gpu";
}

std::unique_ptr<ops::Backend> open_target(Target target, ThreadPool& pool) {
  return target == Target::cpu ? cpu::make_backend(pool) : nullptr;
}

}  // namespace keel::test
