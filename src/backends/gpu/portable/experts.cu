#include "backends/gpu/expert_groups.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/portable/strip_product.h"

namespace keel::gpu::portable {
namespace {

using ops::Experts;

// The grid is tiles by strips.
template <WeightFormat kFormat, class T>
__global__ void __launch_bounds__(kStripThreads) expert_strip(const ExpertProjection call) {
  call.await_tiles();
  await_inputs();
  const ExpertTile tile = call.tile(blockIdx.x);
  if (tile.picks == 0) return;
  const T* tokens[kTileTokens];
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens; ++i) {
    tokens[i] = i < tile.picks ? call.input.row<T>(call.input_row(tile.first + i)) : nullptr;
  }
  float sums[1][4] = {};
  if (!multiply_strip<kFormat>(call.weight(tile), blockIdx.y, tokens, sums)) return;
  call.output_of(tile).write<T>(sums, blockIdx.y, tile.first, thread_index());
}

void run(Gpu& gpu, const Experts::Spec& spec, const Experts::Args& args, void* scratch) {
  run_experts(gpu, spec, args, scratch, kTileTokens, [&](const ExpertProjection& call) {
    const Grid grid{.x = call.tile_count,
                    .y = ceil_div(call.output.weight_rows, kStripRows),
                    .threads = kStripThreads};
    visit_format(call.first_weight.shape.format, [&](auto format) {
      visit(spec.served, [&](auto served) {
        launch(gpu, expert_strip<decltype(format)::value, decltype(served)>, grid, call);
      });
    });
  });
}

}  // namespace

ops::Kernel<Experts> experts(Gpu& gpu) {
  return {.name = "portable", .run = on(gpu, run), .scratch_bytes = experts_scratch_bytes};
}

}  // namespace keel::gpu::portable
