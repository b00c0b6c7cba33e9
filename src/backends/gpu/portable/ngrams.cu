// The kernels around an n-gram table, which itself stays on the host.

#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "ops/dilated_convolution.h"
#include "ops/ngram_gate.h"
#include "ops/ngram_rows.h"

namespace keel::gpu::portable {
namespace {

using ops::DilatedConvolution;
using ops::NgramGate;
using ops::NgramRows;

constexpr int kThreads = 256;

__global__ void hash_ngrams(const Call<NgramRows> call) {
  begin_kernel();
  const int heads = call.spec.all_heads();
  for (int head = thread_index(); head < heads; head += block_threads())
    call.args.table_rows[blockIdx.x * heads + head] =
        NgramRows::row_of(call.spec, call.args, blockIdx.x, head);
}

// The grid is rows by streams.
__global__ void __launch_bounds__(1024) gate_ngrams(const Call<NgramGate> call) {
  begin_kernel();
  const auto& [spec, args] = call;
  const int hidden = spec.streams.hidden;
  const int first = blockIdx.y * hidden;
  const float* key = args.projected.row<float>(blockIdx.x) + first;
  const float* value = args.projected.row<float>(blockIdx.x) + spec.streams.columns();
  float* stream = args.streams.row<float>(blockIdx.x) + first;
  NgramGate::Sums sums;
  for (int i = thread_index(); i < hidden; i += block_threads()) {
    sums.key_squares = fmaf(key[i], key[i], sums.key_squares);
    sums.stream_squares = fmaf(stream[i], stream[i], sums.stream_squares);
    sums.value_squares = fmaf(value[i], value[i], sums.value_squares);
    sums.products = fmaf(key[i] * args.key_gain[first + i], stream[i] * args.stream_gain[first + i],
                         sums.products);
  }
  sums = {reduce_block(sums.key_squares, Sum()), reduce_block(sums.stream_squares, Sum()),
          reduce_block(sums.value_squares, Sum()), reduce_block(sums.products, Sum())};
  const float gate = sums.gate(spec);
  const float norm = sums.norm(spec, gate);
  for (int i = thread_index(); i < hidden; i += block_threads()) {
    stream[i] = fmaf(gate, value[i], stream[i]);
    args.normed.row<float>(blockIdx.x)[first + i] =
        gate * value[i] * norm * args.output_gain[first + i];
  }
}

// The grid is rows by runs of columns.
__global__ void __launch_bounds__(kThreads) convolve_columns(const Call<DilatedConvolution> call) {
  begin_kernel();
  const int column = blockIdx.y * kThreads + thread_index();
  if (column < call.spec.columns) DilatedConvolution::add(call.spec, call.args, blockIdx.x, column);
}

}  // namespace

void add_ngrams(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<NgramRows>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                            launch(gpu, hash_ngrams, {.x = args.rows(), .threads = 64},
                                   {spec, args});
                          }});
  kernels.add<NgramGate>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                            launch(gpu, gate_ngrams,
                                   {.x = args.rows(),
                                    .y = spec.streams.count,
                                    .threads = threads_for(spec.streams.hidden, 4)},
                                   {spec, args});
                          }});
  kernels.add<DilatedConvolution>(
      {"portable", [&gpu](const auto& spec, const auto& args, void*) {
         launch(gpu, convolve_columns,
                {.x = args.rows(), .y = ceil_div(spec.columns, kThreads), .threads = kThreads},
                {spec, args});
       }});
}

}  // namespace keel::gpu::portable
