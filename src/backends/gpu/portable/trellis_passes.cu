#include "backends/gpu/trellis_passes.h"

#include <algorithm>

#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu {
namespace {

using ops::Trellis;

// A block of kTrellisBlock threads rotates as many values.
__device__ float rotate_block(float value) {
  __shared__ float values[kTrellisBlock];
  const int own = thread_index();
  for (int distance = 1; distance < kTrellisBlock; distance *= 2) {
    values[own] = value;
    __syncthreads();
    value = values[own ^ distance] + ((own & distance) == 0 ? value : -value);
    __syncthreads();
  }
  return value * 0.08838834764F;
}

// The grid is picks by blocks of columns.
__global__ void __launch_bounds__(kTrellisBlock) rotate_inputs(const TrellisSlab call) {
  begin_kernel();
  const Trellis::Spec& spec = call.spec;
  const Trellis::Args& args = call.args;
  const int pick = call.first_pick + blockIdx.x;
  const int index = Trellis::weight_of(spec, args, pick);
  if (index < 0) return;
  const int row = spec.input_row(pick);
  const int column = blockIdx.y * kTrellisBlock + thread_index();
  float value = column < spec.inputs ? load_value(args.input, row, column) : 0;
  if (spec.norm.kind != ops::NormKind::none) {
    float squares = 0;
    for (int k = thread_index(); k < spec.inputs; k += kTrellisBlock) {
      squares = fmaf(load_value(args.input, row, k), load_value(args.input, row, k), squares);
    }
    const float mean = reduce_block(squares, Sum()) / static_cast<float>(spec.inputs);
    if (column < spec.inputs) value *= args.norm.gain[column] / sqrtf(mean + spec.norm.epsilon);
  }
  value *= args.input_scales[index * spec.weight.columns + column];
  store_value(call.inputs, blockIdx.x, column, rotate_block(value));
}

// The grid is rows of the output by blocks of its columns.
__global__ void __launch_bounds__(kTrellisBlock) rotate_outputs(const TrellisSlab call) {
  begin_kernel();
  const Trellis::Spec& spec = call.spec;
  const Trellis::Args& args = call.args;
  const int each = spec.picks_in_output();
  const int row = call.first_pick / each + blockIdx.x;
  const int column = blockIdx.y * kTrellisBlock + thread_index();
  for (int pick = row * each; pick < (row + 1) * each; ++pick) {
    const int index = Trellis::weight_of(spec, args, pick);
    if (index < 0) continue;
    float value = rotate_block(call.sums.row<float>(pick - call.first_pick)[column]);
    if (column >= spec.outputs) continue;
    value = fmaf(value, args.output_scales[index * spec.weight.rows + column],
                 spec.has_bias ? args.bias[column] : 0);
    if (spec.epilogue == ops::Epilogue::add) {
      value = fmaf(spec.experts > 0 ? args.choices[pick].weight : 1, value,
                   load_value(args.output, row, column));
    } else if (spec.epilogue == ops::Epilogue::swiglu) {
      value *= sigmoid(value) * load_value(args.output, row, column);
    }
    store_value(args.output, row, column, value);
  }
}

}  // namespace

void run_trellis(Gpu& gpu, const Trellis::Spec& spec, const Trellis::Args& args, void* scratch,
                 DType input_type, FunctionRef<void(const TrellisSlab&)> multiply) {
  const TrellisShape& shape = spec.weight;
  const int all = args.output.rows * spec.picks_in_output();
  const int room = std::min(all, Trellis::rows_at_once(spec) * spec.choices);
  const Matrix sums{scratch, DType::f32, room, shape.rows, shape.rows};
  TrellisSlab slab{
      spec, args, 0, 0, {sums.row<float>(room), input_type, room, shape.columns, shape.columns},
      sums};
  for (; slab.first_pick < all; slab.first_pick += room) {
    slab.picks = std::min(room, all - slab.first_pick);
    launch(gpu, rotate_inputs,
           {.x = slab.picks, .y = shape.columns / kTrellisBlock, .threads = kTrellisBlock}, slab);
    multiply(slab);
    launch(gpu, rotate_outputs,
           {.x = slab.picks / spec.picks_in_output(),
            .y = shape.rows / kTrellisBlock,
            .threads = kTrellisBlock},
           slab);
  }
}

std::size_t trellis_scratch_bytes(const Trellis::Spec& spec, int max_rows) {
  return sizeof(float) * std::min(max_rows, Trellis::rows_at_once(spec)) * spec.choices *
         (spec.weight.columns + spec.weight.rows);
}

}  // namespace keel::gpu
