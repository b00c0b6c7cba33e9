// Three kernels: rotate the picks' inputs, multiply, and rotate the sums back into the output.

#include <algorithm>

#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

using ops::Trellis;

// Bounds the scratch memory, which holds an input and sums for each pick.
constexpr int kMostRows = 512;
// Teams of one thread for each stream take turns along a panel.
constexpr int kTeams = 8;
constexpr int kDensePicks = 16;

struct TrellisCall {
  Trellis::Spec spec;
  Trellis::Args args;
  int first_pick;
  int picks;
  Matrix inputs;  // these two have a row for each pick from the first
  Matrix sums;
};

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
__global__ void __launch_bounds__(kTrellisBlock) rotate_inputs(const TrellisCall call) {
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
  call.inputs.row<float>(blockIdx.x)[column] =
      rotate_block(value * args.input_scales[index * spec.weight.columns + column]);
}

// The grid is panels by runs of kPicks, which share a weight.
template <int kPicks>
__global__ void __launch_bounds__(kTeams* kTrellisStreams) multiply_panel(const TrellisCall call) {
  __shared__ float parts[kTeams][kPicks][kTrellisPanelRows];
  begin_kernel();
  const TrellisShape& shape = call.spec.weight;
  const int first = blockIdx.y * kPicks;
  const int count = min(call.picks - first, kPicks);
  const int index = Trellis::weight_of(call.spec, call.args, call.first_pick + first);
  if (index < 0) return;
  const std::uint32_t* panel =
      call.args.words + index * shape.words() + blockIdx.x * shape.panel_words();
  const int team = thread_index() / kTrellisStreams;
  const int stream = thread_index() % kTrellisStreams;
  float sums[kPicks][2] = {};
  for (int tile = team; tile < shape.tiles_across(); tile += kTeams) {
    const std::uint32_t* words = panel + tile * shape.tile_words();
    KEEL_UNROLL_8
    for (int value = 0; value < kStreamValues; ++value) {
      const std::uint32_t state = trellis_state(words, shape.bits, stream, value);
      const float weight = widen(round_to<F16>(unrounded_value(shape.codebook, state)));
      const int column = tile * kTrellisTileColumns + trellis_column(value);
      KEEL_UNROLL
      for (int i = 0; i < kPicks; ++i) {
        float& sum = sums[i][value / 4 % 2];
        if (i < count) sum = fmaf(weight, call.inputs.row<float>(first + i)[column], sum);
      }
    }
  }
  KEEL_UNROLL
  for (int i = 0; i < 2 * kPicks; ++i)
    parts[team][i / 2][trellis_row(stream, i % 2 * 4)] = sums[i / 2][i % 2];
  __syncthreads();
  for (int i = thread_index(); i < count * kTrellisPanelRows; i += block_threads()) {
    float sum = 0;
    for (const auto& part : parts) sum += part[i / kTrellisPanelRows][i % kTrellisPanelRows];
    call.sums.row<float>(
        first + i / kTrellisPanelRows)[blockIdx.x * kTrellisPanelRows + i % kTrellisPanelRows] =
        sum;
  }
}

// The grid is rows of the output by blocks of its columns.
__global__ void __launch_bounds__(kTrellisBlock) rotate_outputs(const TrellisCall call) {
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

void run(Gpu& gpu, const Trellis::Spec& spec, const Trellis::Args& args, void* scratch) {
  const TrellisShape& shape = spec.weight;
  const int all = args.output.rows * spec.picks_in_output();
  const int room = std::min(all, kMostRows * spec.choices);
  const Matrix inputs{scratch, DType::f32, room, shape.columns, shape.columns};
  TrellisCall call{spec,   args,
                   0,      0,
                   inputs, {inputs.row<float>(room), DType::f32, room, shape.rows, shape.rows}};
  for (; call.first_pick < all; call.first_pick += room) {
    call.picks = std::min(room, all - call.first_pick);
    launch(gpu, rotate_inputs,
           {.x = call.picks, .y = shape.columns / kTrellisBlock, .threads = kTrellisBlock}, call);
    const bool alone = spec.experts > 0 || call.picks == 1;
    launch(gpu, alone ? multiply_panel<1> : multiply_panel<kDensePicks>,
           {.x = shape.rows / kTrellisPanelRows,
            .y = ceil_div(call.picks, alone ? 1 : kDensePicks),
            .threads = kTeams * kTrellisStreams},
           call);
    launch(gpu, rotate_outputs,
           {.x = call.picks / spec.picks_in_output(),
            .y = shape.rows / kTrellisBlock,
            .threads = kTrellisBlock},
           call);
  }
}

}  // namespace

ops::Kernel<Trellis> trellis(Gpu& gpu) {
  return {.name = "portable",
          .run = on(gpu, run),
          .scratch_bytes = [](const Trellis::Spec& spec, int max_rows) {
            return sizeof(float) * std::min(max_rows, kMostRows) * spec.choices *
                   (spec.weight.columns + spec.weight.rows);
          }};
}

}  // namespace keel::gpu::portable
