#include <algorithm>

#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/row_norm.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

struct NormCall {
  NormInput input;
  Matrix output;
  bool replaces_input = false;  // as well
};

template <class T, int kRun>
__global__ void __launch_bounds__(kNormThreads) norm_rows(const __grid_constant__ NormCall call) {
  let_next_kernel_start();
  const RowNorm<kRun> norm(call.input);
  await_inputs();
  norm.apply(blockIdx.x, [&](int column, const Run<float, kRun>& values) {
    store_run(call.output.row<T>(blockIdx.x) + column, values);
    if (call.replaces_input) store_run(call.input.rows.row<float>(blockIdx.x) + column, values);
  });
}

__global__ void copy_rows(const NormCall call) {
  begin_kernel();
  for (int column = thread_index(); column < call.input.rows.columns; column += block_threads()) {
    store_value(call.output, blockIdx.x, column, load_value(call.input.rows, blockIdx.x, column));
  }
}

void run(Gpu& gpu, const NormCall& call) {
  const Matrix& rows = call.input.rows;
  if (call.input.norm.kind == ops::NormKind::none) {
    return launch(gpu, copy_rows, {.x = rows.rows, .threads = threads_for(rows.columns, 8)}, call);
  }
  const bool in_quads = call.input.is_in_quads() && has_runs_of(4, call.output);
  const int threads = std::min(threads_for(rows.columns, in_quads ? 4 : 1), kNormThreads);
  visit(call.output.dtype, [&]<class T>(T) {
    launch(gpu, in_quads ? norm_rows<T, 4> : norm_rows<T, 1>, {.x = rows.rows, .threads = threads},
           call);
  });
}

struct ReorderCall {
  Matrix input;
  const std::int32_t* order;
  Matrix output;
};

__global__ void reorder_row(const ReorderCall call) {
  begin_kernel();
  for (int column = thread_index(); column < call.input.columns; column += block_threads()) {
    store_value(call.output, blockIdx.x, column,
                load_value(call.input, blockIdx.x, call.order[column]));
  }
}

int prepared_stride(const ops::Linear::Spec& spec) { return round_up(spec.weight.columns, 128); }

Matrix prepare_in_order(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                        void* scratch) {
  NormCall call{{spec.norm, args.norm, args.input}, args.normed, spec.keeps_norm};
  if (args.normed.rows > 0) {
    run(gpu, call);
    call = {{.rows = args.normed}};
  }
  const Matrix& input = call.input.rows;
  const auto offsets =
      reinterpret_cast<std::uintptr_t>(input.data) | input.stride * size_of(input.dtype);
  const bool laid_out = offsets % 16 == 0 && input.stride >= input.columns;
  if (call.input.norm.kind == ops::NormKind::none && input.dtype == spec.served && laid_out) {
    return input;
  }
  call.output = {scratch, spec.served, input.rows, input.columns, prepared_stride(spec)};
  run(gpu, call);
  return call.output;
}

}  // namespace

ops::Kernel<ops::Norm> norm(Gpu& gpu) {
  return {"portable", [&gpu](const ops::Norm::Spec& spec, const ops::Norm::Args& args, void*) {
            run(gpu, {{spec.norm, args.weights, args.input}, args.output});
          }};
}

Matrix prepare_input(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                     void* scratch) {
  const Matrix input = prepare_in_order(gpu, spec, args, scratch);
  if (!spec.reorders) return input;
  const Matrix both{scratch, spec.served, 2 * input.rows, input.columns, prepared_stride(spec)};
  const Matrix output = both.slice_rows(input.rows, input.rows);
  launch(gpu, reorder_row, {.x = input.rows, .threads = threads_for(input.columns, 4)},
         {input, args.order, output});
  return output;
}

std::size_t prepared_bytes(const ops::Linear::Spec& spec, int max_rows) {
  return size_of(spec.served) * prepared_stride(spec) * max_rows * (spec.reorders ? 2 : 1);
}

}  // namespace keel::gpu::portable
