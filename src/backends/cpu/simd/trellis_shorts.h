#pragma once

#include "backends/cpu/simd/trellis_streams.h"

// EXL3 in integers. Their sums are exact, so one row may take another way to them than
// several.
namespace keel::cpu {
namespace {

inline constexpr int kBlockTiles = kTrellisBlock / kTrellisTileColumns;

struct Dots {
  U32 low;
  U32 high;
};

// Decodes a block of mul1's columns with a hash to a lane.
struct WordHashes {
  static constexpr float kStep = kMul1Slope;

  // One row's codes, each as a word. It has no use for whole sums of bytes, since each half of a
  // lane then meets the same input.
  struct OneRow {
    explicit OneRow(const ShortBlock& input) {
      for (int i = 0; i < kTrellisBlock; ++i) twice[i][0] = twice[i][1] = input.codes[i];
    }

    template <int kBits>
    [[gnu::always_inline]] void add_dots(const std::uint32_t* tile, Dots& dots) const {
      const U32 multiplier = U32{} + multiplier_of(Codebook::mul1);
      U32 sums[2] = {dots.low, dots.high};
      for (int first = 0; first < kTrellisBlock; first += kTrellisTileColumns) {
        prefetch_tiles(tile, kBits);
        for_states<kBits>(tile, [&](int value, U32 states) {
          U32& sum = sums[value / 4 % 2];
          sum = add_short_products(sum, add_byte_pairs(states * multiplier),
                                   splat_quad(twice[first + trellis_column(value)]));
        });
        tile += kBits * kTrellisStreams;
      }
      dots.low = sums[0];
      dots.high = sums[1];
    }

    std::int16_t twice[kTrellisBlock][2];
  };

  // For each two columns, their sums of bytes side by side.
  [[gnu::noinline, gnu::flatten]] static void decode(const TrellisShape& shape,
                                                     const std::uint32_t* words, Dots* pairs) {
    const U32 multiplier = U32{} + multiplier_of(Codebook::mul1);
    States states = {};
    for (int tile = 0; tile < kBlockTiles; ++tile, words += shape.tile_words()) {
      read_states(words, shape.bits, states);
#pragma GCC unroll 8
      for (int column = 0; column < kTrellisTileColumns; column += 2, ++pairs) {
        const U32* own = states + value_in(column);
        pairs->low = sum_of_bytes(own[0] * multiplier) + (sum_of_bytes(own[1] * multiplier) << 16);
        pairs->high = sum_of_bytes(own[4] * multiplier) + (sum_of_bytes(own[5] * multiplier) << 16);
      }
    }
  }
};

inline void add_scaled(const Dots& dots, const ShortBlock& input, Pair& sums) {
  const F32 slope = splat(input.slope);
  const F32 offset = splat(input.offset);
  sums.low += multiply_add(to_floats(bits_as<I32>(dots.low)), slope, offset);
  sums.high += multiply_add(to_floats(bits_as<I32>(dots.high)), slope, offset);
}

// Apart from what uses its sums, or g++ copies them at every step.
template <int kRows>
[[gnu::noinline]] void dot_rows(const Dots* pairs, const ShortBlock* inputs, Dots* dots) {
  U32 sums[kRows][2];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row)
    sums[row][0] = sums[row][1] = splat_quad(&inputs[row].start);
#pragma GCC unroll 2
  for (int pair = 0; pair < kTrellisBlock / 2; ++pair) {
    const U32 low = pairs[pair].low;
    const U32 high = pairs[pair].high;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const U32 codes = splat_quad(inputs[row].codes + 2 * pair);
      sums[row][0] = add_short_products(sums[row][0], low, codes);
      sums[row][1] = add_short_products(sums[row][1], high, codes);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    dots[row].low = sums[row][0];
    dots[row].high = sums[row][1];
  }
}

inline void add_decoded_block(const Dots* pairs, const ShortBlock* inputs, int rows, Pair* sums) {
  constexpr int kStep = 4;
  for (int row = 0; row < rows; row += kStep) {
    const int count = std::min(kStep, rows - row);
    Dots dots[kStep];
    with_constant<kStep>(count, [&]<int kRows> { dot_rows<kRows>(pairs, inputs + row, dots); });
    for (int i = 0; i < count; ++i) add_scaled(dots[i], inputs[row + i], sums[row + i]);
  }
}

template <class Hashes>
void multiply_short_rows(const TrellisShape& shape, const std::uint32_t* words,
                         const ShortBlock* inputs, int rows, float* outputs) {
  PanelSums sums(rows);
  for (int first = 0; first < shape.columns; first += kTrellisBlock, inputs += rows) {
    for (int vector = 0; vector < kStreamVectors; ++vector) {
      Dots pairs[kTrellisBlock / 2];
      Hashes::decode(shape, words + vector * kLanes, pairs);
      add_decoded_block(pairs, inputs, rows, sums.of(vector));
    }
    words += kBlockTiles * shape.tile_words();
  }
  sums.write(outputs, shape.rows);
}

template <class Row>
void prepare_lone_row(const TrellisShape& shape, const ShortBlock* inputs, void* prepared) {
  static_assert(sizeof(Row) <= ShortProducts::kPreparedBytes);
  for (int block = 0; block < shape.columns / kTrellisBlock; ++block)
    new (static_cast<Row*>(prepared) + block) Row(inputs[block]);
}

template <class Row, int kBits>
[[gnu::noinline, gnu::flatten]] void add_lone_row(int columns, const std::uint32_t* words,
                                                  const ShortBlock* inputs, const Row* row,
                                                  PanelSums& sums) {
  for (; columns > 0; columns -= kTrellisBlock, ++inputs, ++row) {
#pragma GCC unroll 1
    for (int vector = 0; vector < kStreamVectors; ++vector) {
      Dots dots{splat_quad(&inputs->start), splat_quad(&inputs->start)};
      row->template add_dots<kBits>(words + vector * kLanes, dots);
      add_scaled(dots, *inputs, *sums.of(vector));
    }
    words += kBlockTiles * kBits * kTrellisStreams;
  }
}

template <class Row>
void multiply_lone_row(const TrellisShape& shape, const std::uint32_t* words,
                       const ShortBlock* inputs, const void* prepared, float* outputs) {
  PanelSums sums(1);
  with_constant<8>(shape.bits, [&]<int kBits> {
    add_lone_row<Row, kBits>(shape.columns, words, inputs, static_cast<const Row*>(prepared), sums);
  });
  sums.write(outputs, shape.rows);
}

template <class Hashes>
constexpr ShortProducts kShortProducts{Hashes::kStep, multiply_short_rows<Hashes>,
                                       prepare_lone_row<typename Hashes::OneRow>,
                                       multiply_lone_row<typename Hashes::OneRow>};

inline const ShortProducts* only_mul1_in_shorts(Codebook codebook) {
  return codebook == Codebook::mul1 ? &kShortProducts<WordHashes> : nullptr;
}

}  // namespace
}  // namespace keel::cpu
