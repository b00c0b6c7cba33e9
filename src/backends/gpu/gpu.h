#pragma once

#include <cstddef>
#include <memory>

#include "runtime/device.h"

namespace keel::gpu {

// What the card can do with the code that this build holds for it.
struct Features {
  bool tensor_cores = false;      // NVIDIA's 16x8x16 multiply, with asynchronous copies
  bool fp8_units = false;         // the 16x8x32 multiply of e4m3, from Ada on
  bool warpgroup_mma = false;     // Hopper's wgmma, with the bulk copy engine
  bool dependent_launch = false;  // a kernel may start while the one before it runs
  int multiprocessors = 1;
  std::size_t shared_bytes = 0;  // the most that one block may ask for
};

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
  int threads = 0;  // whole waves, so a multiple of 64 in a portable kernel
  std::size_t shared_bytes = 0;
  bool in_order = false;  // a block may wait for those before it, which cards start first
};

class Gpu : public Device {
 public:
  bool is_host() const override { return false; }

  virtual const Features& features() const = 0;
  // The vendor's own, for its libraries. This also selects the card for the calling thread.
  virtual void* stream() const { return nullptr; }
  // Kernels take one parameter. Call this through the tile layer's typed launch().
  virtual void launch(const void* kernel, const Grid& grid, const void* parameter) = 0;
};

// Binds a launcher to its device, as ops::Kernel::run.
template <class Spec, class Args>
auto on(Gpu& gpu, void (*launcher)(Gpu&, const Spec&, const Args&, void*)) {
  return [&gpu, launcher](const Spec& spec, const Args& args, void* scratch) {
    launcher(gpu, spec, args, scratch);
  };
}

// "cuda" or "hip".
const char* vendor();

// Zero where there is no driver.
int card_count();

// Throws if the card is absent, or if this build has no code for it.
std::unique_ptr<Gpu> open_gpu(int index);

}  // namespace keel::gpu
