#include "backends/gpu/portable/signals.h"

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"
#include "ops/activate.h"
#include "ops/context_means.h"
#include "ops/filter_columns.h"
#include "ops/keep_signal.h"
#include "ops/moments.h"
#include "ops/relative_attention.h"
#include "ops/unfold.h"
#include "ops/unfold_plane.h"

namespace keel::gpu::portable {
namespace {

using ops::Activate;
using ops::KeepSignal;
using ops::Moments;
using ops::RelativeAttention;
using ops::Unfold;

constexpr int kSignalThreads = 256;

// Signals may be narrow, so a thread block takes a run of all their values, and not a row.
Grid grid_over(int rows, int columns) {
  return {.x = static_cast<int>(ceil_div(long{rows} * columns, long{kSignalThreads})),
          .threads = kSignalThreads};
}

// A thread takes four columns.
template <class Op>
__global__ void __launch_bounds__(kSignalThreads) unfold_rows(const Call<Op> call) {
  begin_kernel();
  const auto& [spec, args] = call;
  const int quads = ceil_div(args.output.columns, 4);
  const int index = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  const int row = index / quads;
  const int column = index % quads * 4;
  if (row >= args.output.rows) return;
  Quad values{};
  if (spec.channels % 4 == 0) {
    if (const float* from = Op::source_of(spec, args, row, column / spec.channels))
      values = load_quad(from, column % spec.channels, spec.channels);
  } else {
    KEEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (const float* from = Op::source_of(spec, args, row, (column + i) / spec.channels))
        values.at[i] = from[(column + i) % spec.channels];
    }
  }
  if constexpr (std::is_same_v<Op, Unfold>) {
    for (float& value : values.at) value *= value < 0 ? spec.slope : 1;
  }
  store_quad(args.output, row, column, args.output.columns, values);
}

template <class Op>
ops::Kernel<Op> unfolding(Gpu& gpu) {
  return {"portable", [&gpu](const auto& spec, const auto& args, void*) {
            launch(gpu, unfold_rows<Op>, grid_over(args.rows(), ceil_div(args.output.columns, 4)),
                   {spec, args});
          }};
}

// A thread takes four columns here too.
__global__ void __launch_bounds__(kSignalThreads) activate_values(const Activate::Args args) {
  begin_kernel();
  const int columns = args.output.columns;
  const int index = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  const int row = index / ceil_div(columns, 4);
  const int column = index % ceil_div(columns, 4) * 4;
  if (row >= args.output.rows) return;
  Quad values = load_quad(args.input.row<float>(row), column, columns);
  const Quad before = load_quad(args.output.row<float>(row), column, args.adds ? columns : 0);
  KEEL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float value =
        args.scale * Activate::function_of(args, values.at[i], row, min(column + i, columns - 1));
    values.at[i] = args.adds ? before.at[i] + value : value;
  }
  store_quad(args.output, row, column, columns, values);
}

__global__ void __launch_bounds__(kSignalThreads) keep_signals(const KeepSignal::Args args) {
  begin_kernel();
  const int index = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  if (const int row = index / args.input.columns; row < args.rows())
    KeepSignal::keep(args, row, index % args.input.columns);
}

template <class Op>
__global__ void __launch_bounds__(kSignalThreads) compute_values(const typename Op::Args args) {
  begin_kernel();
  const int index = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  if (const int row = index / args.output.columns; row < args.rows())
    Op::compute(args, row, index % args.output.columns);
}

template <class Op>
ops::Kernel<Op> by_values(Gpu& gpu) {
  return {"portable", [&gpu](const auto&, const auto& args, void*) {
            launch(gpu, compute_values<Op>, grid_over(args.rows(), args.output.columns), args);
          }};
}

__global__ void __launch_bounds__(kSignalThreads) measure_columns(const Moments::Args args) {
  begin_kernel();
  const int column = static_cast<int>(blockIdx.x) * kSignalThreads + thread_index();
  if (column < args.input.columns) Moments::measure(args, column);
}

// The grid is rows by heads. Threads take keys, and then columns.
__global__ void __launch_bounds__(kSignalThreads)
    attend_relatively(const Call<RelativeAttention> call) {
  __shared__ float weights[RelativeAttention::kMostRows];
  begin_kernel();
  const auto& [spec, args] = call;
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int first = args.spans[row].first;
  const int end = args.spans[row].end;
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
  kernels.add(unfolding<Unfold>(gpu));
  kernels.add(unfolding<ops::UnfoldPlane>(gpu));
  kernels.add(by_values<ops::ContextMeans>(gpu));
  kernels.add(by_values<ops::FilterColumns>(gpu));
  kernels.add<Activate>({"portable", [&gpu](const auto&, const auto& args, void*) {
                           launch(gpu, activate_values,
                                  grid_over(args.rows(), ceil_div(args.output.columns, 4)), args);
                         }});
  kernels.add<KeepSignal>({"portable", [&gpu](const auto&, const auto& args, void*) {
                             launch(gpu, keep_signals, grid_over(args.rows(), args.input.columns),
                                    args);
                           }});
  kernels.add<Moments>({"portable", [&gpu](const auto&, const auto& args, void*) {
                          launch(gpu, measure_columns, grid_over(1, args.input.columns), args);
                        }});
  kernels.add<RelativeAttention>(
      {"portable", [&gpu](const auto& spec, const auto& args, void*) {
         launch(gpu, attend_relatively,
                {.x = args.rows(), .y = spec.heads, .threads = kSignalThreads}, {spec, args});
       }});
}

}  // namespace keel::gpu::portable
