#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/simt.h"
#include "backends/gpu/weight_layout.h"

namespace keel::gpu::portable {
namespace {

struct PackCall {
  PackedWeight layout;
  const std::byte* rows;
  std::size_t row_bytes;
  std::byte* blocks;
};

struct Stored {
  std::uint32_t bits;
  F16 scale;
};

template <WeightFormat kFormat>
__device__ Stored read_plain(const PackCall& call, int row, int column) {
  if (row >= call.layout.shape.rows || column >= call.layout.shape.columns) return {};
  const std::byte* values = call.rows + row * call.row_bytes;
  const int i = column % kQuantGroup;
  if constexpr (kFormat == WeightFormat::int4) {
    const Int4Block& group = reinterpret_cast<const Int4Block*>(values)[column / kQuantGroup];
    return {group.nibbles[i % 16] >> (i / 16 * 4) & 15U, group.scale};
  } else if constexpr (kFormat == WeightFormat::int8) {
    const Int8Block& group = reinterpret_cast<const Int8Block*>(values)[column / kQuantGroup];
    return {static_cast<std::uint32_t>(group.codes[i] + 128), group.scale};
  } else if constexpr (kFormat == WeightFormat::f32) {
    return {reinterpret_cast<const std::uint32_t*>(values)[column], {}};
  } else {
    return {reinterpret_cast<const std::uint16_t*>(values)[column], {}};
  }
}

template <WeightFormat kFormat>
__global__ void pack_block(const PackCall call) {
  await_inputs();
  const int strip = thread_index() / kStripLanes;
  const int lane = thread_index() % kStripLanes;
  std::byte* block = call.blocks + call.layout.block_offset(blockIdx.y, blockIdx.x);

  Words4 pieces[value_bits(kFormat) / 4] = {};
  KEEL_UNROLL
  for (int value = 0; value < kLaneValues; ++value) {
    const Stored stored = read_plain<kFormat>(
        call, blockIdx.y * kBlockRows + strip * kStripRows + row_in_strip(lane, value),
        blockIdx.x * kBlockColumns + column_in_strip(lane, value));
    const int word = value * value_bits(kFormat) / 32;
    pieces[word / 4].at[word % 4] |= stored.bits << shift_in_word(kFormat, value);
    if (has_scales(kFormat) && column_in_strip(lane, value) % kQuantGroup == 0) {
      reinterpret_cast<F16*>(block + scale_offset(kFormat, strip, lane))[scale_of(value)] =
          stored.scale;
    }
  }
  std::byte* first = block + strip * strip_bytes(kFormat) + lane * 16;
  KEEL_UNROLL
  for (int i = 0; i < value_bits(kFormat) / 4; ++i) {
    *reinterpret_cast<Words4*>(first + i * kPieceStride) = pieces[i];
  }
}

}  // namespace

void pack_rows(Gpu& gpu, const ops::WeightShape& shape, const void* rows, void* blocks) {
  const PackCall call{{nullptr, shape},
                      static_cast<const std::byte*>(rows),
                      row_bytes(shape.format, shape.columns),
                      static_cast<std::byte*>(blocks)};
  const Grid grid{.x = call.layout.blocks_across(),
                  .y = call.layout.blocks_down(),
                  .threads = kBlockStrips * kStripLanes};
  visit_format(shape.format,
               [&](auto format) { launch(gpu, pack_block<decltype(format)::value>, grid, call); });
}

}  // namespace keel::gpu::portable
