#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/portable/strip_product.h"

namespace keel::gpu::portable {
namespace {

struct LinearCall {
  PackedWeight weight;
  Matrix input;
  LinearOutput output;
};

// The grid is strips by tiles of tokens.
template <WeightFormat kFormat, class T>
__global__ void __launch_bounds__(kStripThreads) linear_strip(const LinearCall call) {
  begin_kernel();
  const int first = blockIdx.y * kTileTokens;
  const T* tokens[kTileTokens];
  KEEL_UNROLL
  for (int i = 0; i < kTileTokens; ++i) {
    tokens[i] = first + i < call.input.rows ? call.input.row<T>(first + i) : nullptr;
  }
  float sums[1][4] = {};
  if (!multiply_strip<kFormat>(call.weight, blockIdx.x, tokens, sums)) return;
  call.output.write<T>(sums, blockIdx.x, first, thread_index());
}

void run(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args, void* scratch) {
  const LinearCall call{{static_cast<const std::byte*>(args.weight), spec.weight},
                        prepare_input(gpu, spec, args, scratch),
                        {spec, args}};
  const Grid grid{.x = ceil_div(spec.weight.rows, kStripRows),
                  .y = ceil_div(args.input.rows, kTileTokens),
                  .threads = kStripThreads};
  visit_format(spec.weight.format, [&](auto format) {
    visit(spec.served, [&](auto served) {
      launch(gpu, linear_strip<decltype(format)::value, decltype(served)>, grid, call);
    });
  });
}

}  // namespace

ops::Kernel<ops::Linear> linear(Gpu& gpu) {
  return {.name = "portable", .run = on(gpu, run), .scratch_bytes = prepared_bytes};
}

}  // namespace keel::gpu::portable
