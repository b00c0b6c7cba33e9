#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

// Values that a thread keeps in registers between the passes; wider rows are read again.
constexpr int kHeld = 8;

struct NormCall {
  ops::NormSpec norm;
  ops::NormWeights weights;
  Matrix input;
  Matrix output;
  bool replaces_input = false;  // as well
};

// Calls body(column, value, gain) for each of this thread's columns, in order.
template <class Body>
__device__ __forceinline__ void for_columns(const NormCall& call, const float (&values)[kHeld],
                                            const float (&gains)[kHeld], Body body) {
  int column = thread_index();
  KEEL_UNROLL
  for (int i = 0; i < kHeld; ++i, column += block_threads()) {
    if (column < call.input.columns) body(column, values[i], gains[i]);
  }
  for (; column < call.input.columns; column += block_threads()) {
    body(column, call.input.row<float>(blockIdx.x)[column], call.weights.gain[column]);
  }
}

__global__ void __launch_bounds__(1024) norm_rows(const NormCall call) {
  const int columns = call.input.columns;
  const auto hold = [&](const float* from, float(&held)[kHeld]) {
    KEEL_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      const int column = thread_index() + i * block_threads();
      held[i] = column < columns ? from[column] : 0;
    }
  };
  float gains[kHeld];
  float values[kHeld];
  let_next_kernel_start();
  hold(call.weights.gain, gains);
  await_inputs();
  hold(call.input.row<float>(blockIdx.x), values);

  const bool centred = call.norm.kind == ops::NormKind::layer;
  float mean = 0;
  if (centred) {
    for_columns(call, values, gains, [&](int, float value, float) { mean += value; });
    mean = reduce_block(mean, Sum()) / static_cast<float>(columns);
  }
  float squares = 0;
  for_columns(call, values, gains, [&](int, float value, float) {
    squares = fmaf(value - mean, value - mean, squares);
  });
  const float variance = reduce_block(squares, Sum()) / static_cast<float>(columns);
  const float scale = 1 / sqrtf(variance + call.norm.epsilon);
  for_columns(call, values, gains, [&](int column, float value, float gain) {
    const float bias = centred ? call.weights.bias[column] : 0;
    const float normed = fmaf((value - mean) * scale, gain, bias);
    store_value(call.output, blockIdx.x, column, normed);
    if (call.replaces_input) call.input.row<float>(blockIdx.x)[column] = normed;
  });
}

__global__ void copy_rows(const NormCall call) {
  begin_kernel();
  for (int column = thread_index(); column < call.input.columns; column += block_threads()) {
    store_value(call.output, blockIdx.x, column, load_value(call.input, blockIdx.x, column));
  }
}

void run(Gpu& gpu, const NormCall& call) {
  launch(gpu, call.norm.kind == ops::NormKind::none ? copy_rows : norm_rows,
         {.x = call.input.rows, .threads = threads_for(call.input.columns, kHeld)}, call);
}

int prepared_stride(const ops::Linear::Spec& spec) { return round_up(spec.weight.columns, 128); }

}  // namespace

ops::Kernel<ops::Norm> norm(Gpu& gpu) {
  return {"portable", [&gpu](const ops::Norm::Spec& spec, const ops::Norm::Args& args, void*) {
            run(gpu, {spec.norm, args.weights, args.input, args.output});
          }};
}

Matrix prepare_input(Gpu& gpu, const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                     void* scratch) {
  const Matrix& input = args.input;
  const auto offsets =
      reinterpret_cast<std::uintptr_t>(input.data) | input.stride * size_of(input.dtype);
  const bool laid_out = offsets % 16 == 0 && input.stride >= input.columns;
  if (spec.norm.kind == ops::NormKind::none && input.dtype == spec.served && laid_out) {
    return input;
  }
  const Matrix prepared{scratch, spec.served, input.rows, input.columns, prepared_stride(spec)};
  run(gpu, {spec.norm, args.norm, input, prepared, spec.keeps_norm});
  return prepared;
}

std::size_t prepared_bytes(const ops::Linear::Spec& spec, int max_rows) {
  return size_of(spec.served) * prepared_stride(spec) * max_rows;
}

}  // namespace keel::gpu::portable
