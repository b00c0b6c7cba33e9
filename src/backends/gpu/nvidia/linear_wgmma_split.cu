// The split linear on Hopper, where warpgroups take over from 17 rows up.

#include "backends/gpu/nvidia/group_stage.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/split_linear.h"
#include "backends/gpu/portable/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

constexpr int kMostWarpRows = 16;
// More than half of a multiprocessor's, or two thread blocks could crowd onto one.
constexpr int kRingBytes = 160 * 1024;

template <class S, class T>
__global__ void __launch_bounds__(S::kThreads, 1)
    linear_groups(const __grid_constant__ SplitCall call) {
  run_share<S, T>(call);
}

template <WeightFormat kFormat, class T, int kTokens = 2 * kMostWarpRows>
void start_fewest_tiles(SplitLaunch& slab) {
  if constexpr (kTokens < 128) {
    if (slab.input.rows > kTokens) return start_fewest_tiles<kFormat, T, 2 * kTokens>(slab);
  }
  using S = GroupStage<kFormat, kTokens, depth_for(kFormat, kTokens, 256)>;
  slab.with<S>(linear_groups<S, T>);
}

void start_groups(SplitLaunch& slab) {
  if (slab.input.rows <= kMostWarpRows) return start_warps(slab);
  visit_operand_types(slab.spec, [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
    if constexpr (kHasEveryTile<T, kFormat>) {
      start_fewest_tiles<kFormat, T>(slab);
    }
  });
}

}  // namespace

ops::Kernel<Linear> wgmma_split_linear(Gpu& gpu, void* mailbox) {
  return {"wgmma",
          [&gpu, mailbox](const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
            run_split(
                {gpu, static_cast<Words4*>(mailbox), gpu.features().multiprocessors, kRingBytes},
                spec, args, scratch, start_groups);
          },
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            if (lane != ops::Lane::decode) return ops::kOtherLane;
            const std::string_view objection = warpgroup_objection(gpu, spec);
            return objection.empty() && !has_every_tile(spec.weight.format, spec.served)
                       ? "is not built for this format"
                       : objection;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
