#pragma once

#include "backends/gpu/nvidia/stage.h"
#include "backends/gpu/tile/hopper.h"

namespace keel::gpu::nvidia {

// A stage that two warpgroups multiply. While one expands its weights, the other has the tensor
// cores. The bits are those of a WarpStage.
template <WeightFormat kFormat, int kTokens, int kDepth>
struct GroupStage : Stage<kFormat, kTokens, kDepth> {
  using S = Stage<kFormat, kTokens, kDepth>;

  template <class T>
  __device__ __forceinline__ static void finish(const TokenRows&, int, typename S::Sums& sums) {
    S::template restore_scale<T>(sums);
  }

  // Adds the first `count` blocks, or all, and drains the stage.
  template <class T>
  __device__ __forceinline__ static void multiply([[maybe_unused]] const Ring<S::kBytes>& ring,
                                                  [[maybe_unused]] int count,
                                                  [[maybe_unused]] typename S::Sums& sums,
                                                  [[maybe_unused]] TokenBox box) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    S::for_blocks(count, [&](int first, auto blocks) {
      constexpr int kBlocks = decltype(blocks)::value;
      Operands weights[kBlocks];
      KEEL_UNROLL
      for (int i = 0; i < kBlocks; ++i) {
        weights[i] = operands_of<T>(S::lane_of(ring.stage(), first + i));
        pin(weights[i].steps);
      }
      pin(sums);
      begin_wgmma();
      KEEL_UNROLL
      for (int i = 0; i < kBlocks * kBlockSteps; ++i) {
        const int block = first + i / kBlockSteps;
        wgmma<T>(sums[0], weights[i / kBlockSteps].steps[i % kBlockSteps],
                 describe_rows(box.rows) + block * (kTokens * kSwizzledRowBytes / 16) +
                     i % kBlockSteps * 2);
      }
      commit_wgmma();
      await_wgmma<0>();
      pin(sums);
    });
    ring.drained().arrive();  // every load has been used, so there is nothing to fence
#endif
  }
};

}  // namespace keel::gpu::nvidia
