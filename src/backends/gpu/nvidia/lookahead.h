#pragma once

#include <algorithm>

#include "backends/gpu/nvidia/shares.h"

namespace keel::gpu::nvidia {

// Some blocks of each share of a weight. Fetching them to the L2 cache keeps the memory busy while
// kernels wait for one another. One warp of each thread block does that.
class Lookahead {
 public:
  Lookahead() = default;
  // From and to so many bytes of all shares together.
  Lookahead(const PackedWeight& weight, const Shares& shares, std::size_t first, std::size_t end)
      : weight_(weight.data),
        shares_(shares),
        block_bytes_(weight.block_stride),
        first_(blocks_in(first)),
        end_(blocks_in(end)) {}

  void leave_out(int blocks) { first_ = std::max(first_, blocks); }

  __device__ void fetch() const {
    if (blockIdx.x != 0) return;
    for (int share = own_share(); share < shares_.count; share += gridDim.y) {
      for (int i = first_ + thread_index() % 32; i < end_; i += 32) fetch_block(share, i);
    }
  }

  // The same until `stop` ends its first phase, and no faster than the memory delivers: a backlog
  // would hold up the kernels that are still running.
  __device__ void trickle([[maybe_unused]] const PhaseBarrier& stop) const {
#if __CUDA_ARCH__ >= 900
    constexpr int kBytesPerClock = 13;  // a multiprocessor's part of an H100's memory
    if (blockIdx.x != 0) return;
    for (int i = first_; i < end_; ++i) {
      for (int share = own_share(); share < shares_.count; share += gridDim.y) {
        const unsigned start = clock_cycles();
        if (threadIdx.x % 32 == 0) fetch_block(share, i);
        do {
          if (stop.has_ended(0)) return;
        } while (clock_cycles() - start < block_bytes_ / kBytesPerClock);
      }
    }
#endif
  }

 private:
  int blocks_in(std::size_t bytes) const {
    return std::min(shares_.least, static_cast<int>(bytes / shares_.count / block_bytes_));
  }

  __device__ void fetch_block(int share, int block) const {
    prefetch(weight_ + std::ptrdiff_t{shares_.first_block(share) + block} * block_bytes_,
             block_bytes_);
  }

  const std::byte* weight_ = nullptr;
  Shares shares_;
  int block_bytes_ = 0;
  int first_ = 0;
  int end_ = 0;
};

}  // namespace keel::gpu::nvidia
