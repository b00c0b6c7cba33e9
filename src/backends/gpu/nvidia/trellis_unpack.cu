// EXL3 for prompt rows. Bands of the weight are decoded into scratch memory, once for all rows, and
// a linear kernel multiplies them. Its sums go left to right, so the bands' number changes no bit.

#include <algorithm>

#include "backends/gpu/nvidia/kernels.h"
#include "backends/gpu/nvidia/trellis_stream.h"
#include "backends/gpu/trellis_passes.h"
#include "base/units.h"

namespace keel::gpu::nvidia {
namespace {

using ops::Linear;
using ops::Trellis;

// For the bands in hand and their sums.
constexpr std::size_t kMostBytes = 192 * kMiB;

struct UnpackCall {
  TrellisShape shape;
  const std::uint32_t* words;
  PackedWeight layout;
  std::byte* blocks;
};

// The grid is blocks across by blocks down.
template <class T, Codebook kCodebook>
__global__ void __launch_bounds__(32 * kBlockStrips) unpack_block(const UnpackCall call) {
  const int strip = thread_index() / 32;
  const int lane = thread_index() % 32;
  const std::uint32_t* words = call.words +
                               (blockIdx.y * kBlockStrips + strip) / 2 * call.shape.panel_words() +
                               stream_offset(call.shape, strip);
  Operands operands;
  visit_bits(call.shape.bits, [&](auto bits) {
    using Own = Stream<decltype(bits)::value, kCodebook>;
    operands = Own(words + blockIdx.x * Own::kStride).template values<T>();
  });
  // A lane's operand i is what lane (g, i) wants for step t. Stored from there, it would fill half
  // of a sector. The extra operand in a row spreads the steps over the banks.
  __shared__ Words4 exchange[kBlockStrips][kBlockSteps][kStripLanes + 1];
  KEEL_UNROLL
  for (int i = 0; i < kBlockSteps; ++i)
    exchange[strip][lane % 4][lane / 4 * 4 + i] = operands.steps[i];
  __syncwarp();
  await_inputs();
  std::byte* first = call.blocks + call.layout.block_offset(blockIdx.y, blockIdx.x) +
                     piece_offset<WeightFormat::f16>(strip, lane);
  KEEL_UNROLL
  for (int step = 0; step < kBlockSteps; ++step)
    *reinterpret_cast<Words4*>(first + step * kPieceStride) = exchange[strip][step][lane];
}

// Linear kernels fetch weights without waiting for the kernel before them. One that does not let
// them start early has them wait for its own wait.
__global__ void await_weights(const int /*unused*/) { await_inputs(); }

Linear::Spec linear_of(const Trellis::Spec& spec, int rows) {
  return {.weight = {format_of(spec.served), rows, spec.weight.columns}, .served = spec.served};
}

std::size_t input_bytes(const Trellis::Spec& spec, int rows) {
  return size_of(spec.served) * rows * spec.weight.columns;
}

std::size_t band_bytes(const Trellis::Spec& spec, int rows) {
  return input_bytes(spec, kTrellisBlock) + sizeof(float) * kTrellisBlock * rows;
}

std::size_t scratch_bytes(const Trellis::Spec& spec, int max_rows) {
  const std::size_t band = band_bytes(spec, max_rows);
  return input_bytes(spec, max_rows) +
         std::min(band * (spec.weight.rows / kTrellisBlock), std::max(band, kMostBytes));
}

void run(Gpu& gpu, const ops::Kernel<Linear>& linear, const Trellis::Spec& spec,
         const Trellis::Args& args, void* scratch) {
  const TrellisShape& shape = spec.weight;
  const int rows = args.input.rows;
  const int bands = shape.rows / kTrellisBlock;
  const int room = std::max(static_cast<int>(kMostBytes / band_bytes(spec, rows)), 1);
  const int height = ceil_div(bands, ceil_div(bands, room)) * kTrellisBlock;
  std::byte* blocks = static_cast<std::byte*>(scratch) + input_bytes(spec, rows);
  TrellisSlab slab{spec, args, 0, rows, {scratch, spec.served, rows, shape.columns, shape.columns}};
  rotate_inputs(gpu, {{slab}, 1});
  for (; slab.first_sum < shape.rows; slab.first_sum += height) {
    const Linear::Spec part = linear_of(spec, std::min(height, shape.rows - slab.first_sum));
    const UnpackCall call{shape,
                          args.words + slab.first_sum / kTrellisPanelRows * shape.panel_words(),
                          {blocks, part.weight},
                          blocks};
    visit_codebook(shape.codebook, [&](auto codebook) {
      constexpr Codebook kCodebook = decltype(codebook)::value;
      launch(
          gpu,
          spec.served == DType::f16 ? unpack_block<F16, kCodebook> : unpack_block<BF16, kCodebook>,
          {.x = call.layout.blocks_across(),
           .y = call.layout.blocks_down(),
           .threads = 32 * kBlockStrips},
          call);
    });
    launch(gpu, await_weights, {.threads = 64}, 0);
    slab.sums = {blocks + call.layout.bytes(), DType::f32, rows, part.weight.rows,
                 part.weight.rows};
    // These inputs need no preparing, and so no scratch.
    linear.run(part, {.weight = blocks, .input = slab.inputs, .output = slab.sums}, nullptr);
    rotate_outputs(gpu, slab);
  }
}

}  // namespace

ops::Kernel<ops::TrellisSet> unpacked_trellis(Gpu& gpu, const ops::Kernel<Linear>& linear) {
  return ops::TrellisSet::in_turn(
      {linear.name,
       [&gpu, linear](const Trellis::Spec& spec, const Trellis::Args& args, void* scratch) {
         run(gpu, linear, spec, args, scratch);
       },
       [linear](const Trellis::Spec& spec, ops::Lane lane) {
         return spec.experts > 0 ? ops::kOtherLane
                                 : linear.objection(linear_of(spec, spec.weight.rows), lane);
       },
       scratch_bytes});
}

}  // namespace keel::gpu::nvidia
