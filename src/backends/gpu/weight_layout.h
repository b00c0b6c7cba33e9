#pragma once

#include <cstddef>

#include "base/rounding.h"
#include "ops/weight.h"
#include "tensor/coding.h"

// The one layout in which every GPU kernel reads weights.
//
// A weight is padded with zeros and cut into blocks of 128 rows by 64 columns. The blocks of the
// first 128 rows come first, left to right, so a thread block streams one run of memory. A block
// is 8 strips of 16 rows, and then, if it is quantized, their scales. A strip is dealt to 32 lanes,
// 32 values each, as four tensor-core A operands. A lane's values are cut into 16-byte pieces,
// and a strip holds the first piece of every lane, then the second, and so on.
//
// Signed 8-bit codes are stored plus 128. A word of 4-bit codes holds values 0, 2, 4, 6, 1, 3, 5, 7
// from its low end, so that one mask extracts a pair. Codes of 5 or 6 bits keep their low four that
// way, and the rest in a second, shorter piece, a lower row's again four bits above the upper's. A
// strip's scales are a ScaleRecord for
// each g, which is rows g and g + 8.
namespace keel::gpu {

inline constexpr int kBlockRows = 128;
inline constexpr int kBlockColumns = 64;
inline constexpr int kStripRows = 16;
inline constexpr int kBlockStrips = kBlockRows / kStripRows;
inline constexpr int kStripLanes = 32;
inline constexpr int kLaneValues = 32;
inline constexpr int kPieceStride = 16 * kStripLanes;

// The bits of a value that fill whole pieces, and those left over.
KEEL_HOST_DEVICE constexpr int high_bits(WeightFormat format) { return coding_of(format).bits % 4; }
KEEL_HOST_DEVICE constexpr int value_bits(WeightFormat format) {
  return coding_of(format).bits - high_bits(format);
}

// A field has an entry for each run of columns that shares one, and in it the upper row's and then
// the lower row's. A run that is longer than the block is repeated in each.
struct ScaleRecord {
  struct Field {
    int first = 0;  // byte
    int entry_bytes = 0;
    int entries = 0;  // for one row

    KEEL_HOST_DEVICE constexpr int end() const { return first + 2 * entries * entry_bytes; }
    // The byte of the entry that one of a lane's values takes.
    KEEL_HOST_DEVICE constexpr int at(int value) const {
      return first + (value * entries / kLaneValues * 2 + value / 2 % 2) * entry_bytes;
    }
  };

  Field scales, mins, steps, min_steps, zeros;

  KEEL_HOST_DEVICE constexpr explicit ScaleRecord(WeightFormat format) {
    if (!is_quantized(format)) return;
    const Coding coding = coding_of(format);
    const int blocks = ceil_div(kBlockColumns, coding.columns);
    const int runs = coding.steps * kBlockColumns / coding.columns;
    scales = {0, coding.scale_bytes(), blocks};
    mins = {scales.end(), 2, coding.has_min ? blocks : 0};
    steps = {mins.end(), 1, runs};
    min_steps = {steps.end(), 1, coding.has_min ? runs : 0};
    zeros = {min_steps.end(), 1, coding.has_zero ? blocks : 0};
  }

  KEEL_HOST_DEVICE constexpr int bytes() const { return zeros.end(); }
};

KEEL_HOST_DEVICE constexpr int strip_bytes(WeightFormat format) {
  return kStripRows * kBlockColumns * coding_of(format).bits / 8;
}

KEEL_HOST_DEVICE constexpr int block_bytes(WeightFormat format) {
  return kBlockStrips * (strip_bytes(format) + kStripRows / 2 * ScaleRecord(format).bytes());
}

// These three are from the start of a block.
template <WeightFormat kFormat>
KEEL_HOST_DEVICE int piece_offset(int strip, int lane) {
  constexpr int kStripBytes = strip_bytes(kFormat);
  return strip * kStripBytes + lane * 16;
}

template <WeightFormat kFormat>
KEEL_HOST_DEVICE int high_offset(int strip, int lane) {
  constexpr int kBytes = 4 * high_bits(kFormat);
  return piece_offset<kFormat>(strip, 0) + kPieceStride + lane * kBytes;
}

template <WeightFormat kFormat>
KEEL_HOST_DEVICE int record_offset(int strip, int lane) {
  constexpr int kBytes = ScaleRecord(kFormat).bytes();
  return piece_offset<kFormat>(kBlockStrips, 0) + strip * (kStripRows / 2 * kBytes) +
         lane / 4 * kBytes;
}

// Where in its strip a lane's value sits.
KEEL_HOST_DEVICE constexpr int row_in_strip(int lane, int value) {
  return lane / 4 + value / 2 % 2 * 8;
}

KEEL_HOST_DEVICE constexpr int column_in_strip(int lane, int value) {
  return value / 4 * 8 + lane % 4 * 2 + value % 2;
}

// How far so many bits of a value are shifted up in their word, which is word value * bits / 32.
KEEL_HOST_DEVICE constexpr int shift_in_word(int bits, int value) {
  if (bits >= 8) return value * bits % 32;
  const int before = value / 4 * bits % 8;  // the bits of earlier pairs of its row
  return before / 4 * 8 + before % 4 + value / 2 % 2 * 4 + value % 2 * 16;
}

// What is flipped in a stored code.
KEEL_HOST_DEVICE constexpr std::uint32_t code_flip(const Coding& coding) {
  return coding.bits == 8 && coding.numbers == Numbers::counted ? 0x80 : 0;
}

struct PackedWeight {
  const std::byte* data;
  ops::WeightShape shape;
  int block_stride = block_bytes(shape.format);  // too long a sum for a kernel to repeat

  KEEL_HOST_DEVICE int blocks_down() const { return ceil_div(shape.rows, kBlockRows); }
  KEEL_HOST_DEVICE int blocks_across() const { return ceil_div(shape.columns, kBlockColumns); }

  KEEL_HOST_DEVICE std::size_t block_offset(int down, int across) const {
    return (static_cast<std::size_t>(down) * blocks_across() + across) * block_stride;
  }
  KEEL_HOST_DEVICE const std::byte* block(int down, int across) const {
    return data + block_offset(down, across);
  }
  std::size_t bytes() const { return block_offset(blocks_down(), 0); }
};

}  // namespace keel::gpu
