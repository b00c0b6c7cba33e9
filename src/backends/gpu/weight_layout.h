#pragma once

#include <cstddef>
#include <type_traits>

#include "base/rounding.h"
#include "ops/weight.h"

// The one layout in which every GPU kernel reads weights.
//
// A weight is padded with zeros and cut into blocks of 128 rows by 64 columns. The blocks of the
// first 128 rows come first, left to right, so a thread block streams one run of memory. A block
// is 8 strips of 16 rows, and then, if it is quantized, their scales. A strip is dealt to 32 lanes,
// 32 values each, as four tensor-core A operands. A lane's values are cut into 16-byte pieces,
// and a strip holds the first piece of every lane, then the second, and so on.
//
// int8 codes are stored plus 128. A word of int4 codes holds values 0, 2, 4, 6, 1, 3, 5, 7 from
// its low end, so that one mask extracts a pair. A strip's scales are four halves for each g:
// rows g and g + 8 of the first group, then of the second.
namespace keel::gpu {

inline constexpr int kBlockRows = 128;
inline constexpr int kBlockColumns = 64;
inline constexpr int kStripRows = 16;
inline constexpr int kBlockStrips = kBlockRows / kStripRows;
inline constexpr int kStripLanes = 32;
inline constexpr int kLaneValues = 32;
inline constexpr int kPieceStride = 16 * kStripLanes;
inline constexpr int kStripScaleBytes = 64;

KEEL_HOST_DEVICE constexpr int value_bits(WeightFormat format) {
  if (format == WeightFormat::f32) return 32;
  if (format == WeightFormat::int8) return 8;
  return format == WeightFormat::int4 ? 4 : 16;
}

KEEL_HOST_DEVICE constexpr bool has_scales(WeightFormat format) { return value_bits(format) < 16; }

KEEL_HOST_DEVICE constexpr int strip_bytes(WeightFormat format) {
  return kStripRows * kBlockColumns * value_bits(format) / 8;
}

KEEL_HOST_DEVICE constexpr int block_bytes(WeightFormat format) {
  return kBlockStrips * (strip_bytes(format) + (has_scales(format) ? kStripScaleBytes : 0));
}

KEEL_HOST_DEVICE constexpr int scale_offset(WeightFormat format, int strip, int lane) {
  return kBlockStrips * strip_bytes(format) + strip * kStripScaleBytes + lane / 4 * 8;
}

// Where in its strip a lane's value sits.
KEEL_HOST_DEVICE constexpr int row_in_strip(int lane, int value) {
  return lane / 4 + value / 2 % 2 * 8;
}

KEEL_HOST_DEVICE constexpr int column_in_strip(int lane, int value) {
  return value / 4 * 8 + lane % 4 * 2 + value % 2;
}

// How far a value is shifted up in its word.
KEEL_HOST_DEVICE constexpr int shift_in_word(WeightFormat format, int value) {
  if (format == WeightFormat::int4) return value % 8 / 2 * 4 + value % 2 * 16;
  return value * value_bits(format) % 32;
}

// Which of its lane's four scales a value takes.
KEEL_HOST_DEVICE constexpr int scale_of(int value) { return value / 16 * 2 + value / 2 % 2; }

struct PackedWeight {
  const std::byte* data;
  ops::WeightShape shape;

  KEEL_HOST_DEVICE int blocks_down() const { return ceil_div(shape.rows, kBlockRows); }
  KEEL_HOST_DEVICE int blocks_across() const { return ceil_div(shape.columns, kBlockColumns); }

  KEEL_HOST_DEVICE std::size_t block_offset(int down, int across) const {
    return (static_cast<std::size_t>(down) * blocks_across() + across) * block_bytes(shape.format);
  }
  KEEL_HOST_DEVICE const std::byte* block(int down, int across) const {
    return data + block_offset(down, across);
  }
  std::size_t bytes() const { return block_offset(blocks_down(), 0); }
};

template <WeightFormat kFormat>
using Format = std::integral_constant<WeightFormat, kFormat>;

// Calls `visitor` with the format as a compile-time constant.
template <class Visitor>
void visit_format(WeightFormat format, const Visitor& visitor) {
  switch (format) {
    case WeightFormat::f32: return visitor(Format<WeightFormat::f32>{});
    case WeightFormat::f16: return visitor(Format<WeightFormat::f16>{});
    case WeightFormat::bf16: return visitor(Format<WeightFormat::bf16>{});
    case WeightFormat::int8: return visitor(Format<WeightFormat::int8>{});
    case WeightFormat::int4: return visitor(Format<WeightFormat::int4>{});
  }
}

}  // namespace keel::gpu
