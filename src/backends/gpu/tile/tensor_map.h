#pragma once

#include <initializer_list>

#include "backends/gpu/tile/phase_barrier.h"
#include "tensor/dtype.h"

namespace keel::gpu {

// In shared memory, tensor-core operands lie in rows of 128 bytes. Eight such rows would share
// their banks, so each permutes its 16-byte pieces, as the copy engine and wgmma expect.
inline constexpr int kSwizzledRowBytes = 128;
inline constexpr int kSwizzleBytes = 8 * kSwizzledRowBytes;

__device__ inline int swizzled(unsigned row, unsigned piece) {
  return static_cast<int>(row * kSwizzledRowBytes + (piece ^ row % 8) * 16);
}

// Grid::shared_bytes must leave kSwizzleBytes of room for this.
__device__ inline std::byte* swizzled_memory() {
  return shared_memory() + (-shared_address(shared_memory()) & (kSwizzleBytes - 1));
}

// Tells Hopper's copy engine of an array of such rows. It must be part of a __grid_constant__
// parameter. What a box holds of places outside the array arrives as zeros.
class TensorMap {
 public:
  struct Axis {
    std::size_t size;
    std::size_t stride;  // in bytes
    int box;
  };

  // From the fastest axis in a box to the slowest.
  void describe(void* first_row, DType dtype, std::initializer_list<Axis> axes);

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  // Hides the first copy's fetch of the description.
  __device__ void warm_up() const { asm volatile("prefetch.tensormap [%0];" ::"l"(bytes_)); }

  __device__ void copy(void* to, PhaseBarrier& done, int a, int b) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {0, %3, %4}], [%2];" ::"r"(shared_address(to)),
        "l"(bytes_), "r"(done.address()), "r"(a), "r"(b)
        : "memory");
  }

  // Starts writing a box, or with `adds` adding fp32 values to those that are there.
  __device__ void store(const void* from, bool adds, int a, int b) const {
#define KEEL_STORE(instruction)                                                                    \
  asm volatile(instruction " [%0, {0, %2, %3}], [%1];\ncp.async.bulk.commit_group;" ::"l"(bytes_), \
               "r"(shared_address(from)), "r"(a), "r"(b)                                           \
               : "memory")
    // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare assembly.
    if (adds) {
      KEEL_STORE("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group");
    } else {
      KEEL_STORE("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group");
    }
#undef KEEL_STORE
  }

  // For four axes, of which a box holds the first two whole.
  __device__ void copy_slab(void* to, PhaseBarrier& done, int c, int d) const {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {0, 0, 0, %3, %4}], [%2];" ::"r"(shared_address(to)),
        "l"(bytes_), "r"(done.address()), "r"(c), "r"(d)
        : "memory");
  }
#else
  __device__ void warm_up() const {}
#endif

 private:
  alignas(128) std::byte bytes_[128];
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// Waits until all of this thread's stores but the newest kPending have read their shared memory.
template <int kPending>
__device__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}
#endif

}  // namespace keel::gpu
