// The resident linear with 16-bit operands.

#include "backends/gpu/nvidia/group_stage.h"
#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/resident_linear.h"
#include "backends/gpu/portable/kernels.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;

// A narrow tile takes several blocks at a time, or a warpgroup would end before the other is ready.
template <WeightFormat kFormat, int kTokens>
using Shape = GroupStage<kFormat, kTokens,
                         std::max(depth_for(kFormat, kTokens, 320), kTokens <= 128 ? 2 : 1)>;

void run(Gpu& gpu, const Linear::Spec& spec, const Linear::Args& args, void* scratch) {
  const Matrix input = portable::prepare_input(gpu, spec, args, scratch);
  const auto boxes = [&](int tokens, int blocks) { return TokenRows(gpu, input, tokens, blocks); };
  const int overhead_tokens = is_quantized(spec.weight.format) ? 48 : 128;
  visit_operand_types(spec, [&]<WeightFormat kFormat, class T>(Format<kFormat>, T) {
    if constexpr (kHasEveryTile<T, kFormat>) {
      launch_resident<T, Shape<kFormat, 256>, Shape<kFormat, 192>, Shape<kFormat, 160>,
                      Shape<kFormat, 128>, Shape<kFormat, 64>>(gpu, spec, args, overhead_tokens,
                                                               boxes);
    } else {
      launch_resident<T, Shape<kFormat, 128>>(gpu, spec, args, overhead_tokens, boxes);
    }
  });
}

}  // namespace

ops::Kernel<Linear> wgmma_linear(Gpu& gpu) {
  return {"wgmma", on(gpu, run),
          [&gpu](const Linear::Spec& spec, ops::Lane lane) {
            return lane == ops::Lane::prompt ? warpgroup_objection(gpu, spec) : ops::kOtherLane;
          },
          portable::prepared_bytes};
}

}  // namespace keel::gpu::nvidia
