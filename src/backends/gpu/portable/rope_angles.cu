#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/simt.h"

namespace keel::gpu::portable {
namespace {

using ops::RopeAngles;

__global__ void angles_of_row(const Call<RopeAngles> call) {
  begin_kernel();
  auto* output = call.args.output.row<float>(blockIdx.x);
  for (int i = thread_index(); i < call.spec.pairs; i += block_threads()) {
    const float angle = call.args.angle(call.spec, blockIdx.x, i);
    output[i] = cosf(angle) * call.spec.magnitude;
    output[call.spec.pairs + i] = sinf(angle) * call.spec.magnitude;
  }
}

void run(Gpu& gpu, const RopeAngles::Spec& spec, const RopeAngles::Args& args, void*) {
  launch(gpu, angles_of_row, {.x = args.output.rows, .threads = 64}, {spec, args});
}

}  // namespace

ops::Kernel<RopeAngles> rope_angles(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
