#include "backends/gpu/portable/signals.h"

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"
#include "ops/activate.h"
#include "ops/relative_attention.h"
#include "ops/unfold.h"

namespace keel::gpu::portable {
namespace {

using ops::Activate;
using ops::RelativeAttention;
using ops::Unfold;

constexpr int kSignalThreads = 256;

// Signals may be narrow, so a thread block takes a run of all their values, and not a row.
Grid grid_over(int rows, int columns) {
  return {.x = static_cast<int>(ceil_div(long{rows} * columns, long{kSignalThreads})),
          .threads = kSignalThreads};
}

// A thread takes four columns.
__global__ void __launch_bounds__(kSignalThreads) unfold_rows(const Call<Unfold> call) {
  begin_kernel();
  const auto& [spec, args] = call;
  const int quads = ceil_div(args.output.columns, 4);
  const int index = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  const int row = index / quads;
  const int column = index % quads * 4;
  if (row >= args.output.rows) return;
  Quad values{};
  if (spec.channels % 4 == 0) {
    if (const float* from = Unfold::source_of(spec, args, row, column / spec.channels))
      values = load_quad(from, column % spec.channels, spec.channels);
  } else {
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (const float* from = Unfold::source_of(spec, args, row, (column + i) / spec.channels))
        values.at[i] = from[(column + i) % spec.channels];
    }
  }
  for (float& value : values.at) value *= value < 0 ? spec.slope : 1;
  store_quad(args.output, row, column, args.output.columns, values);
}

__global__ void __launch_bounds__(kSignalThreads) activate_values(const Activate::Args args) {
  begin_kernel();
  const long index = long{blockIdx.x} * kSignalThreads + thread_index();
  const auto row = static_cast<int>(index / args.output.columns);
  if (row < args.output.rows)
    Activate::apply(args, row, static_cast<int>(index % args.output.columns));
}

// The grid is rows by heads. Threads take keys, and then columns.
__global__ void __launch_bounds__(kSignalThreads)
    attend_relatively(const Call<RelativeAttention> call) {
  __shared__ float weights[RelativeAttention::kMostRows];
  begin_kernel();
  const auto& [spec, args] = call;
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const auto [first, end] = args.spans[row];
  float largest = -INFINITY;
  for (int i = thread_index(); i < end - first; i += kSignalThreads)
    largest =
        fmaxf(largest, weights[i] = RelativeAttention::score(spec, args, row, head, first + i));
  largest = reduce_block(largest, Max());
  float total = 0;
  for (int i = thread_index(); i < end - first; i += kSignalThreads)
    total += weights[i] = expf(weights[i] - largest);
  total = reduce_block(total, Sum());
  for (int i = thread_index(); i < spec.head_size; i += kSignalThreads) {
    const int column = head * spec.head_size + i;
    float sum = 0;
    for (int other = first; other < end; ++other) {
      const int near = RelativeAttention::near_place(spec, other - row);
      const float value = args.projected.row<float>(other)[2 * spec.columns() + column];
      sum = fmaf(weights[other - first], value + (near < 0 ? 0 : args.near_values[near + i]), sum);
    }
    args.output.row<float>(row)[column] = sum / total;
  }
}

}  // namespace

void add_signals(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<Unfold>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                         launch(gpu, unfold_rows,
                                grid_over(args.rows(), ceil_div(args.output.columns, 4)),
                                {spec, args});
                       }});
  kernels.add<Activate>({"portable", [&gpu](const auto&, const auto& args, void*) {
                           launch(gpu, activate_values, grid_over(args.rows(), args.output.columns),
                                  args);
                         }});
  kernels.add<RelativeAttention>(
      {"portable", [&gpu](const auto& spec, const auto& args, void*) {
         launch(gpu, attend_relatively,
                {.x = args.rows(), .y = spec.heads, .threads = kSignalThreads}, {spec, args});
       }});
}

}  // namespace keel::gpu::portable
