#pragma once

#include "backends/gpu/tile/phase_barrier.h"
#include "backends/gpu/weight_layout.h"
#include "tensor/matrix.h"

namespace keel::gpu {

// In shared memory a token's share of a weight block is 128 bytes. Eight such rows would share
// their banks, so each permutes its 16-byte pieces, as the copy engine and wgmma expect.
inline constexpr int kTokenBytes = 2 * kBlockColumns;
inline constexpr int kSwizzleBytes = 8 * kTokenBytes;

__device__ inline int swizzled(int token, int piece) {
  return token * kTokenBytes + (piece ^ token % 8) * 16;
}

// Grid::shared_bytes must leave kSwizzleBytes of room for this.
__device__ inline std::byte* shared_memory_for_tokens() {
  return shared_memory() + (-shared_address(shared_memory()) & (kSwizzleBytes - 1));
}

// A linear's 16-bit input, to be copied to shared memory a box at a time. It must be part of a
// __grid_constant__ parameter.
class TokenRows {
 public:
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  static constexpr int kArrivals = 1;
#else
  static constexpr int kArrivals = 32;
#endif

  TokenRows(const Gpu& gpu, const Matrix& input, int box_rows) : input_(input) {
    if (gpu.features().warpgroup_mma) describe(box_rows);
  }

  // Hides the first copy's fetch of the description.
  __device__ void warm_up() const {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    asm volatile("prefetch.tensormap [%0];" ::"l"(description_));
#endif
  }

  // One warp starts copying a box, and gives `done` kArrivals when it and the warp's earlier
  // copies have landed. Rows beyond the input's may hold anything.
  template <int kBoxRows>
  __device__ void copy(std::byte* to, int first_row, int across, PhaseBarrier& done) const {
    const int lane = threadIdx.x % 32;
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    if (lane != 0) return;
    done.arrive_expecting(kBoxRows * kTokenBytes);
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
        "l"(description_), "r"(across * kBlockColumns), "r"(first_row), "r"(done.address())
        : "memory");
#else
    const F16* values = input_.row<F16>(first_row) + across * kBlockColumns + lane % 8 * 8;
    KEEL_UNROLL
    for (int pass = 0; pass < kBoxRows / 4; ++pass) {
      if (const int token = pass * 4 + lane / 8; first_row + token < input_.rows) {
        copy_async(to + swizzled(token, lane % 8), values + token * input_.stride);
      }
    }
    done.arrive_after_copies();
#endif
  }

 private:
  void describe(int box_rows);

  alignas(128) std::byte description_[128];  // the copy engine's
  Matrix input_;
};

}  // namespace keel::gpu
