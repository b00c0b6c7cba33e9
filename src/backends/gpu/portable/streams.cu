// Hyper-connections. A thread block takes a row, or some of its columns.

#include <algorithm>

#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"
#include "ops/stream_gates.h"
#include "ops/stream_read.h"
#include "ops/stream_write.h"

namespace keel::gpu::portable {
namespace {

using ops::StreamGates;
using ops::StreamRead;
using ops::StreamWrite;

constexpr int kMost = ops::Streams::kMost;
constexpr int kReadThreads = 64;

// Four columns of one stream, where it has any. Streams need not start on a multiple of four.
template <class T>
__device__ __forceinline__ Quad load_stream(const Matrix& matrix, const ops::Streams& streams,
                                            int stream, int column) {
  return load_quad(matrix.row<T>(blockIdx.x) + stream * streams.hidden, column,
                   stream < streams.count ? streams.hidden : 0);
}

__device__ __forceinline__ void change_columns(const Call<StreamWrite>& call, int column,
                                               Quad (&values)[kMost]) {
  using enum StreamWrite::Change;
  const auto& [spec, args] = call;
  Quad before[kMost];
  KEEL_UNROLL
  for (int s = 0; s < kMost; ++s)
    values[s] = before[s] =
        load_stream<float>(args.streams, spec.streams, args.change == spread ? 0 : s, column);
  if (args.change == add || args.change == mix) {
    const Quad block = load_stream<float>(args.block, spec.streams, 0, column);
    const ops::StreamWeights& weights = args.weights[blockIdx.x];
    KEEL_UNROLL
    for (int n = 0; n < 4 * kMost; ++n) {
      float value = args.change == add ? before[n / 4].at[n % 4] : 0;
      KEEL_UNROLL
      for (int from = 0; from < kMost; ++from) {
        if (args.change == mix)
          value = fmaf(weights.mix[from][n / 4], before[from].at[n % 4], value);
      }
      values[n / 4].at[n % 4] = fmaf(weights.write[n / 4], block.at[n % 4], value);
    }
  }
  KEEL_UNROLL
  for (int s = 0; s < kMost; ++s) {
    if (s < spec.streams.count && args.change != none)
      store_quad(args.streams.row<float>(blockIdx.x) + s * spec.streams.hidden, column,
                 spec.streams.hidden, values[s]);
  }
}

// A thread reads its own columns again for the norm, but for its last, which it still has.
template <class T>
__global__ void __launch_bounds__(1024)
    write_streams(const __grid_constant__ Call<StreamWrite> call) {
  let_next_kernel_start();
  const auto& [spec, args] = call;
  const auto [count, hidden] = spec.streams;
  for (int i = 32 * thread_index(); i < count * hidden && args.gain != nullptr;
       i += 32 * block_threads())
    prefetch_line(args.gain + i);
  await_inputs();
  Quad values[kMost] = {};
  Quad squares{};
  for (int column = 4 * thread_index(); column < hidden; column += 4 * block_threads()) {
    change_columns(call, column, values);
    KEEL_UNROLL
    for (int n = 0; n < 4 * kMost; ++n)
      squares.at[n / 4] = fmaf(values[n / 4].at[n % 4], values[n / 4].at[n % 4], squares.at[n / 4]);
  }
  if (args.normed.rows == 0) return;
  squares = reduce_block(squares, [](Quad a, const Quad& b) {
    for (int s = 0; s < kMost; ++s) a.at[s] += b.at[s];
    return a;
  });
  float all_squares = 0;
  KEEL_UNROLL
  for (int s = 0; s < kMost; ++s) all_squares += s < count ? squares.at[s] : 0;
  for (int column = 4 * thread_index(); column < hidden; column += 4 * block_threads()) {
    KEEL_UNROLL
    for (int s = 0; s < kMost; ++s) {
      if (s >= count) continue;
      const float mean = spec.norms_apart ? squares.at[s] / static_cast<float>(hidden)
                                          : all_squares / static_cast<float>(count * hidden);
      const float scale =
          1 / (sqrtf(mean + spec.epsilon) * static_cast<float>(spec.norms_apart ? count : 1));
      const Quad gains =
          spec.norms_apart ? load_quad(args.gain + s * hidden, column, hidden) : Quad{{1, 1, 1, 1}};
      Quad normed = column + 4 * block_threads() >= hidden
                        ? values[s]
                        : load_stream<float>(args.streams, spec.streams, s, column);
      KEEL_UNROLL
      for (int i = 0; i < 4; ++i) normed.at[i] = normed.at[i] * scale * gains.at[i];
      store_quad(args.normed.row<T>(blockIdx.x) + s * hidden, column, hidden, normed);
    }
  }
}

// Its last thread has the weights to itself.
__global__ void __launch_bounds__(512)
    gate_streams(const __grid_constant__ Call<StreamGates> call) {
  __shared__ float logits[StreamGates::kMostWeights];
  begin_kernel();
  const auto& [spec, args] = call;
  if (thread_index() < spec.logits() - spec.rank)
    logits[thread_index()] = StreamGates::logit_of(spec, args, blockIdx.x, thread_index());
  __syncthreads();
  if (thread_index() + 1 == block_threads()) {
    args.weights[blockIdx.x] =
        StreamGates::weigh(spec, logits, [](float value) { return fast_reciprocal(value); });
  }
  for (int i = thread_index(); i < spec.rank; i += block_threads()) {
    const float logit = args.logits.row<float>(blockIdx.x)[i];
    store_value(args.inner, blockIdx.x, i, logit * sigmoid(logit));
  }
}

// The grid is rows by runs of columns. T is the type of the streams and the gates.
template <class T>
__global__ void __launch_bounds__(kReadThreads)
    read_streams(const __grid_constant__ Call<StreamRead> call) {
  begin_kernel();
  const auto& [spec, args] = call;
  const int column = 4 * (blockIdx.y * kReadThreads + thread_index());
  Quad values[kMost];
  Quad gates[kMost];
  KEEL_UNROLL
  for (int s = 0; s < kMost; ++s) {
    values[s] = load_stream<T>(args.streams, spec.streams, s, column);
    gates[s] = spec.gated ? load_stream<T>(args.gates, spec.streams, s, column)
                          : Quad{{args.weights[blockIdx.x].read[s]}};
  }
  Quad sums{};
  KEEL_UNROLL
  for (int n = 0; n < 4 * kMost; ++n) {
    const float weight = spec.gated ? sigmoid(gates[n / 4].at[n % 4]) : gates[n / 4].at[0];
    if (n / 4 < spec.streams.count)
      sums.at[n % 4] = fmaf(weight, values[n / 4].at[n % 4], sums.at[n % 4]);
  }
  store_quad(args.output, blockIdx.x, column, spec.streams.hidden, sums);
  store_quad(args.cleared.row<float>(blockIdx.x), column, spec.streams.hidden, Quad{});
}

}  // namespace

void add_streams(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<StreamWrite>(
      {"portable", [&gpu](const StreamWrite::Spec& spec, const StreamWrite::Args& args, void*) {
         visit(args.normed.dtype, [&]<class T>(T) {
           launch(gpu, write_streams<T>,
                  {.x = args.rows(), .threads = threads_for(spec.streams.hidden, 4)}, {spec, args});
         });
       }});
  kernels.add<StreamGates>(
      {"portable", [&gpu](const auto& spec, const auto& args, void*) {
         launch(gpu, gate_streams,
                {.x = args.rows(), .threads = std::min(round_up(spec.rank + 1, 64), 512)},
                {spec, args});
       }});
  kernels.add<StreamRead>(
      {"portable", [&gpu](const StreamRead::Spec& spec, const StreamRead::Args& args, void*) {
         const Grid grid{.x = args.rows(),
                         .y = ceil_div(spec.streams.hidden, 4 * kReadThreads),
                         .threads = kReadThreads};
         visit(args.streams.dtype,
               [&]<class T>(T) { launch(gpu, read_streams<T>, grid, {spec, args}); });
       }});
}

}  // namespace keel::gpu::portable
