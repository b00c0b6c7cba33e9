#pragma once

#include "backends/gpu/tile/phase_barrier.h"

namespace keel::gpu {

inline constexpr int kMaxRingStages = 16;

// One thread's place in a ring of stages in shared memory, which some threads fill and some drain.
template <int kStageBytes>
class Ring {
 public:
  // The whole block makes the ring together.
  __device__ Ring(std::byte* stages, int count, int filling_arrivals, int draining_arrivals)
      : stages_(stages), count_(count) {
    if (thread_index() < count) {
      barriers()[threadIdx.x].filled.init(filling_arrivals);
      barriers()[threadIdx.x].drained.init(draining_arrivals);
    }
    __syncthreads();
  }

  __device__ std::byte* stage() const { return stages_ + index_ * kStageBytes; }
  __device__ PhaseBarrier& filled() const { return barriers()[index_].filled; }
  __device__ PhaseBarrier& drained() const { return barriers()[index_].drained; }

  __device__ void await_filled() const { filled().await(parity_); }
  __device__ void await_drained() const { drained().await(parity_ ^ 1); }

  // Each thread calls this when it has read the stage, though its loads may still be under way.
  __device__ void drain() const {
    fence_copy_engine();
    drained().arrive();
  }

  __device__ void advance() {
    if (++index_ == count_) {
      index_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  struct Barriers {
    PhaseBarrier filled;
    PhaseBarrier drained;
  };

  __device__ static Barriers* barriers() {
    __shared__ Barriers all[kMaxRingStages];
    return all;
  }

  std::byte* stages_;
  int count_;
  int index_ = 0;
  int parity_ = 0;
};

#if __CUDA_ARCH__ >= 900
inline constexpr int kRunArrivals = 1;
#else
inline constexpr int kRunArrivals = 32;
#endif

// One warp starts copying a multiple of 16 bytes to shared memory, and gives `done` kRunArrivals
// when they have landed.
__device__ inline void copy_run(std::byte* to, const std::byte* from, int bytes, PhaseBarrier& done,
                                [[maybe_unused]] Reuse reuse) {
  const int lane = threadIdx.x % 32;
#if __CUDA_ARCH__ >= 900
  if (lane == 0) {
    done.arrive_expecting(bytes);
    copy_bulk(to, from, bytes, done, reuse);
  }
#else
  for (int at = lane * 16; at < bytes; at += 32 * 16) copy_async(to + at, from + at);
  done.arrive_after_copies();
#endif
}

}  // namespace keel::gpu
