#pragma once

#include "backends/gpu/tile/phase_barrier.h"

namespace keel::gpu {

// One thread's place in a ring of S::kStages stages of S::kStageBytes in shared memory, which some
// threads fill and some warps drain.
template <class S>
class Ring {
 public:
  // The whole block makes the ring together.
  __device__ Ring(std::byte* stages, int filling_arrivals, int draining_arrivals)
      : stages_(stages) {
    if (threadIdx.x < S::kStages) {
      barriers()[threadIdx.x].filled.init(filling_arrivals);
      barriers()[threadIdx.x].drained.init(draining_arrivals);
    }
    __syncthreads();
  }

  __device__ std::byte* stage() const { return stages_ + index_ * S::kStageBytes; }
  __device__ PhaseBarrier& filled() const { return barriers()[index_].filled; }

  __device__ void await_filled() const { filled().await(parity_); }
  __device__ void await_drained() const { barriers()[index_].drained.await(parity_ ^ 1); }

  // The whole warp calls this when it has read the stage, and gives one arrival.
  __device__ void drain() const {
    fence_copy_engine();
    __syncwarp();
    if (threadIdx.x % 32 == 0) barriers()[index_].drained.arrive();
  }

  // The same with an arrival from each lane, which orders every lane's reads by itself.
  __device__ void drain_lane() const {
    fence_copy_engine();
    barriers()[index_].drained.arrive();
  }

  __device__ void advance() {
    if (++index_ == S::kStages) {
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
    __shared__ Barriers all[S::kStages];
    return all;
  }

  std::byte* stages_;
  int index_ = 0;
  int parity_ = 0;
};

// One warp starts copying a multiple of 16 bytes to shared memory, and gives `done` one arrival.
// A TokenRows::copy() to the same barrier must follow.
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
  if (lane == 0) done.arrive();
#endif
}

}  // namespace keel::gpu
