#pragma once

#include "backends/gpu/tile/tensor_map.h"
#include "backends/gpu/weight_layout.h"
#include "tensor/matrix.h"

namespace keel::gpu {

// A token's share of a weight block is one swizzled row.
static_assert(2 * kBlockColumns == kSwizzledRowBytes);

// A linear's 16-bit input, to be copied to shared memory a box at a time. A box is some tokens'
// shares of one weight block, then of the next, and so on.
class TokenRows {
 public:
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  static constexpr int kArrivals = 1;
#else
  static constexpr int kArrivals = 32;
#endif
  static constexpr int kBlockBytes = kSwizzledRowBytes;  // of one token

  TokenRows() = default;
  TokenRows(const Gpu& gpu, const Matrix& input, int box_rows, int box_blocks) : input_(input) {
    if (!gpu.features().warpgroup_mma) return;
    map_.describe(input.data, input.dtype,
                  {{std::size_t(input.rows), input.stride * size_of(input.dtype), box_rows},
                   {std::size_t(input.columns / kBlockColumns), kSwizzledRowBytes, box_blocks}});
  }

  __device__ void warm_up() const { map_.warm_up(); }

  // One warp starts copying a box, and gives `done` kArrivals when it has landed. What lies beyond
  // the input may hold anything.
  template <int kBoxRows, int kBoxBlocks>
  __device__ void copy(std::byte* to, int first_row, int across, PhaseBarrier& done) const {
    const int lane = threadIdx.x % 32;
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    if (lane != 0) return;
    done.arrive_expecting(kBoxBlocks * kBoxRows * kSwizzledRowBytes);
    map_.copy(to, done, first_row, across);
#else
    const F16* values = input_.row<F16>(first_row) + across * kBlockColumns + lane % 8 * 8;
    KEEL_UNROLL
    for (int block = 0; block < kBoxBlocks; ++block) {
      if ((across + block) * kBlockColumns >= input_.columns) break;
      KEEL_UNROLL
      for (int pass = 0; pass < kBoxRows / 4; ++pass) {
        if (const int token = pass * 4 + lane / 8; first_row + token < input_.rows) {
          copy_async(to + swizzled(block * kBoxRows + token, lane % 8),
                     values + token * input_.stride + block * kBlockColumns);
        }
      }
    }
    done.arrive_after_copies();
#endif
  }

 private:
  TensorMap map_{};
  Matrix input_;
};

}  // namespace keel::gpu
