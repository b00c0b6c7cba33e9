#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

using ops::Modulate;

// A thread block keeps its row in registers, so that it is read once.
constexpr int kHeldQuads = 4;
constexpr int kModulateThreads = 512;

template <class T>
__global__ void __launch_bounds__(kModulateThreads) modulate_row(const Call<Modulate> call) {
  begin_kernel();
  const int columns = call.spec.columns;
  const Modulate::Args& args = call.args;
  float* residual = args.residual.row<float>(blockIdx.x);
  T* passing = args.passing.row<T>(blockIdx.x);
  const int pick = args.picks[blockIdx.x];
  Quad held[kHeldQuads];
  const auto for_quads = [&](auto body) {
    KEEL_UNROLL
    for (int i = 0; i < kHeldQuads; ++i) {
      if (const int column = 4 * (thread_index() + i * block_threads()); column < columns)
        body(column, held[i]);
    }
  };

  for_quads([&](int column, Quad& values) { values = load_run<4>(residual + column); });
  if (args.gates.rows > 0) {
    for_quads([&](int column, Quad& values) {
      const Quad gates = load_run<4>(args.gates.row<float>(pick) + column);
      const Quad added = load_run<4>(passing + column);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) values.at[i] = fmaf(gates.at[i], added.at[i], values.at[i]);
    });
    for_quads([&](int column, const Quad& values) { store_run(residual + column, values); });
  }

  float mean = 0;
  for_quads([&](int, const Quad& values) {
    for (const float value : values.at) mean += value;
  });
  mean = reduce_block(mean, Sum()) / static_cast<float>(columns);
  float squares = 0;
  for_quads([&](int, const Quad& values) {
    for (const float value : values.at) squares = fmaf(value - mean, value - mean, squares);
  });
  const float factor =
      1 / sqrtf(reduce_block(squares, Sum()) / static_cast<float>(columns) + call.spec.epsilon);

  for_quads([&](int column, Quad& values) {
    const Quad scales = load_run<4>(args.scales.row<float>(pick) + column);
    const Quad shifts = load_run<4>(args.shifts.row<float>(pick) + column);
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i)
      values.at[i] = fmaf((values.at[i] - mean) * factor, 1 + scales.at[i], shifts.at[i]);
  });
  for_quads([&](int column, const Quad& values) { store_run(passing + column, values); });
}

void run_modulate(Gpu& gpu, const Modulate::Spec& spec, const Modulate::Args& args, void*) {
  visit(args.passing.dtype, [&]<class T>(T) {
    launch(gpu, modulate_row<T>,
           {.x = args.rows(), .threads = threads_for(spec.columns, 4 * kHeldQuads)}, {spec, args});
  });
}

}  // namespace

ops::Kernel<Modulate> modulate(Gpu& gpu) {
  return {"portable", on(gpu, run_modulate), [](const Modulate::Spec& spec, ops::Lane) {
            const bool fits =
                spec.columns % 4 == 0 && spec.columns <= 4 * kHeldQuads * kModulateThreads;
            return fits ? "" : "needs a multiple of 4 columns, up to 8,192";
          }};
}

}  // namespace keel::gpu::portable
