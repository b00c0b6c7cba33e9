#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"

namespace keel::gpu::portable {
namespace {

using ops::Gather;

__global__ void gather_row(const Call<Gather> call) {
  begin_kernel();
  const float* from = call.args.input.row<float>(call.args.indices[blockIdx.x]);
  auto* to = call.args.output.row<float>(blockIdx.x);
  for (int i = thread_index(); i < call.spec.columns; i += block_threads()) to[i] = from[i];
}

void run(Gpu& gpu, const Gather::Spec& spec, const Gather::Args& args, void*) {
  launch(gpu, gather_row, {.x = args.output.rows, .threads = threads_for(spec.columns, 4)},
         {spec, args});
}

}  // namespace

ops::Kernel<Gather> gather(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
