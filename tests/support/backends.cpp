#include "support/backends.h"

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "emulator/emulated_gpu.h"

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
  if (target == Target::cpu) return cpu::make_backend(pool);
#if defined(KEEL_GPU)
  if (target != Target::gpu || gpu::card_count() == 0) return nullptr;
  return gpu::make_backend(gpu::open_gpu(0), pool);
#elif defined(KEEL_EMULATOR)
  if (target == Target::gpu) return nullptr;
  return gpu::make_backend(emulator::make_gpu(target == Target::emulator32 ? 32 : 64), pool);
#else
  return nullptr;
#endif
}

}  // namespace keel::test
