#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/strip.h"

namespace keel::gpu::portable {
namespace {

struct PackCall {
  PackedWeight layout;
  const std::byte* rows;
  std::size_t row_bytes;
  std::byte* blocks;
};

// The host's block that holds a value, or null beyond the weight.
template <WeightFormat kFormat>
__device__ const std::uint8_t* block_of(const PackCall& call, int row, int column) {
  constexpr Coding kCoding = coding_of(kFormat);
  constexpr int kBytes = is_quantized(kFormat) ? kCoding.bytes() : kCoding.bits / 8;
  if (row >= call.layout.shape.rows || column >= call.layout.shape.columns) return nullptr;
  return reinterpret_cast<const std::uint8_t*>(call.rows + row * call.row_bytes) +
         column / kCoding.columns * kBytes;
}

template <WeightFormat kFormat>
__device__ std::uint32_t code_in(const std::uint8_t* block, int column) {
  constexpr Coding kCoding = coding_of(kFormat);
  if (block == nullptr) return 0;
  if constexpr (kCoding.bits == 32) {
    return *reinterpret_cast<const std::uint32_t*>(block);
  } else if constexpr (kCoding.bits == 16) {
    return *reinterpret_cast<const std::uint16_t*>(block);
  } else {
    const std::uint8_t* group = block + kCoding.codes_at(column % kCoding.columns / kQuantGroup);
    const int i = column % kQuantGroup;
    if (kCoding.bits == 8) return group[i] ^ code_flip(kCoding);
    const std::uint32_t high =
        kCoding.bits > 4 ? group[kCoding.high_byte(i)] >> kCoding.high_shift(i) : 0;
    return (group[i % 16] >> (i / 16 * 4) & 15U) | (high << 4 & ((1U << kCoding.bits) - 1));
  }
}

// Copies whatever one value takes from its block. Some entries are written several times over.
template <WeightFormat kFormat>
__device__ void fill_record(const std::uint8_t* block, int column, int value,
                            std::uint8_t* record) {
  constexpr Coding kCoding = coding_of(kFormat);
  constexpr ScaleRecord kRecord(kFormat);
  const auto copy = [&](ScaleRecord::Field field, int from) {
    for (int i = 0; i < field.entry_bytes && field.entries > 0; ++i) {
      record[field.at(value) + i] = block != nullptr ? block[from + i] : 0;
    }
  };
  const int run = column % kCoding.columns / kCoding.step_columns();
  copy(kRecord.scales, 0);
  copy(kRecord.mins, kCoding.min_at());
  copy(kRecord.steps, kCoding.steps_at() + run);
  copy(kRecord.min_steps, kCoding.min_steps_at() + run);
  copy(kRecord.zeros, kCoding.zero_at());
}

template <WeightFormat kFormat>
__global__ void pack_block(const PackCall call) {
  using Lane = StripLane<kFormat>;
  await_inputs();
  const int strip = thread_index() / kStripLanes;
  const int lane = thread_index() % kStripLanes;
  std::byte* block = call.blocks + call.layout.block_offset(blockIdx.y, blockIdx.x);

  Words4 pieces[Lane::kBits / 4] = {};
  typename Lane::High high{};
  KEEL_UNROLL
  for (int value = 0; value < kLaneValues; ++value) {
    const int column = blockIdx.x * kBlockColumns + column_in_strip(lane, value);
    const std::uint8_t* plain = block_of<kFormat>(
        call, blockIdx.y * kBlockRows + strip * kStripRows + row_in_strip(lane, value), column);
    std::uint32_t code = code_in<kFormat>(plain, column);
    if constexpr (Lane::kHighBits > 0) {
      high.at[value * Lane::kHighBits / 32] |= code >> 4 << shift_in_word(Lane::kHighBits, value);
      code &= 15;
    }
    const int word = value * Lane::kBits / 32;
    pieces[word / 4].at[word % 4] |= code << shift_in_word(Lane::kBits, value);
    if constexpr (is_quantized(kFormat)) {
      constexpr int kRun = coding_of(kFormat).step_columns();
      if (column_in_strip(lane, value) % kRun == 0) {
        fill_record<kFormat>(
            plain, column, value,
            reinterpret_cast<std::uint8_t*>(block + record_offset<kFormat>(strip, lane)));
      }
    }
  }
  std::byte* first = block + piece_offset<kFormat>(strip, lane);
  KEEL_UNROLL
  for (int i = 0; i < Lane::kBits / 4; ++i) {
    *reinterpret_cast<Words4*>(first + i * kPieceStride) = pieces[i];
  }
  if constexpr (Lane::kHighBits > 0) {
    *reinterpret_cast<typename Lane::High*>(block + high_offset<kFormat>(strip, lane)) = high;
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
