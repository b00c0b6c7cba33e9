#pragma once

#include "backends/cpu/simd/lines.h"

// An EXL3 panel times a block of rows. A lane follows one stream, so a Pair is a column of the rows
// of kLanes streams. The arithmetic for a row is the same however many there are.
namespace keel::cpu {
namespace {

using States = U32[kStreamValues];

// Calls use(value, states) for each of the streams' values.
template <int kBits, class Use>
[[gnu::always_inline]] inline void for_states(const std::uint32_t* tile, const Use& use) {
  U32 before = rotate_eights(load<U32>(tile + (kBits - 1) * kTrellisStreams));
#pragma GCC unroll 8
  for (int word = 0; word < kBits; ++word) {
    const U32 own = load<U32>(tile + word * kTrellisStreams);
    // Any 16 bits that begin in the word before lie in this.
    const U32 across = (before << 16) + (own >> 16);
    const int next_word_value = 32 * (word + 1) / kBits;
#pragma GCC unroll 32
    for (int value = 32 * word / kBits; value < next_word_value; ++value) {
      const int end = (value + 1) * kBits - 32 * word;
      use(value, (end >= 16 ? own >> (32 - end) : across >> (16 - end)) & 0xffffU);
    }
    before = own;
  }
}

inline void read_states(const std::uint32_t* tile, int bits, States& states) {
  prefetch<Cache::second>(tile, 4096, 4 * bits * kTrellisStreams);
  with_constant<8>(bits, [&]<int kBits> {
    for_states<kBits>(tile, [&](int value, U32 own) { states[value] = own; });
  });
}

// The float16 on top of each word, as unrounded_value() changes it.
inline F32 top_half(U32 hashes) {
  constexpr std::uint32_t kMask = 0x80000000 | (kHalfMask & 0x7fff) << 13;
  constexpr std::uint32_t kFlip = (kHalfFlip << 13) + (112U << 23);
  return bits_as<F32>((bits_as<U32>(bits_as<I32>(hashes) >> 3) & kMask) ^ kFlip);
}

inline U32 sum_of_bytes(U32 words) {
  return add_short_products(U32{}, add_byte_pairs(words), U32{} + 0x00010001U);
}

// Which of a stream's values has this column of its upper row. The lower row's is four further on.
constexpr int value_in(int column) { return column % 8 / 2 * 8 + column / 8 * 2 + column % 2; }

template <bool kMul1>
inline F32 value_at(U32 states, U32 multiplier, U32 addend) {
  F32 value;
  if constexpr (kMul1) {
    value = multiply_add(to_floats(bits_as<I32>(sum_of_bytes(states * multiplier))),
                         splat(kMul1Slope), splat(kMul1Offset));
  } else {
    const U32 hashes = states * multiplier + addend;
    value = top_half(hashes) + top_half(hashes << 16);
  }
  // To float16: beside a number 2^13 times as large, a value keeps only its first 11 bits. None is
  // so small that it has bits which a subnormal float16 lacks.
  return multiply_add(value, splat(-0x1p13F), value * (0x1p13F + 1));
}

// Calls use(column, Pair of weights) for the columns of a tile, in a fixed order.
template <bool kMul1, class Use>
[[gnu::always_inline]] inline void for_columns(const States& states, Codebook codebook,
                                               const Use& use) {
  const U32 multiplier = U32{} + multiplier_of(codebook);
  const U32 addend = U32{} + addend_of(codebook);
#pragma GCC unroll 16
  for (int column = 0; column < kTrellisTileColumns; ++column) {
    const int value = value_in(column);
    use(column, Pair{value_at<kMul1>(states[value], multiplier, addend),
                     value_at<kMul1>(states[value + 4], multiplier, addend)});
  }
}

// Adds one tile, whose columns `for_each` gives, to the sums of kRows rows.
template <int kRows, class ForEach>
[[gnu::always_inline]] inline void add_trellis_tile(const ForEach& for_each, const float* inputs,
                                                    Pair* sums) {
  const float* factors[kRows];
  Pair products[kRows] = {};
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) factors[row] = inputs + row * kTrellisTileColumns;
  for_each([&](int column, const Pair& weights) {
    add_products<kRows>(weights, factors, column, products);
  });
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    sums[row].low += products[row].low;
    sums[row].high += products[row].high;
  }
}

[[gnu::noinline, gnu::flatten]] inline void add_decoded_tile(const Pair* columns,
                                                             const float* inputs, int rows,
                                                             Pair* sums) {
  const auto for_each = [columns](const auto& use) {
#pragma GCC unroll 2
    for (int i = 0; i < kTrellisTileColumns; ++i) use(i, Pair{columns[i].low, columns[i].high});
  };
  for (int row = 0, count = 0; row < rows; row += count) {
    count = float_rows_in_step(rows - row);
    with_constant<kFloatRows>(count, [&]<int kRows> {
      add_trellis_tile<kRows>(for_each, inputs + row * kTrellisTileColumns, sums + row);
    });
  }
}

// `words` is from the first of the kLanes streams.
template <bool kMul1>
[[gnu::noinline, gnu::flatten]] void sum_streams(const TrellisShape& shape,
                                                 const std::uint32_t* words, const float* inputs,
                                                 int rows, Pair* sums) {
  States states = {};
  for (int tile = 0; tile < shape.tiles_across(); ++tile) {
    read_states(words, shape.bits, states);
    const auto for_each = [&](const auto& use) { for_columns<kMul1>(states, shape.codebook, use); };
    if (rows == 1) {
      add_trellis_tile<1>(for_each, inputs, sums);
    } else {
      Pair columns[kTrellisTileColumns];
      for_each([&](int column, const Pair& weights) {
        columns[column].low = weights.low;
        columns[column].high = weights.high;
      });
      add_decoded_tile(columns, inputs, rows, sums);
    }
    words += shape.tile_words();
    inputs += rows * kTrellisTileColumns;
  }
}

inline constexpr int kBlockTiles = kTrellisBlock / kTrellisTileColumns;

struct Dots {
  U32 low;
  U32 high;
};

// One row has no use for whole sums of bytes: each half of a lane meets the same input.
template <int kBits>
[[gnu::noinline, gnu::flatten]] void dot_one_row(const std::uint32_t* words,
                                                 const ShortBlock& input, Dots& dots) {
  const U32 multiplier = U32{} + multiplier_of(Codebook::mul1);
  U32 sums[2] = {dots.low, dots.high};
  for (int tile = 0; tile < kBlockTiles; ++tile, words += kBits * kTrellisStreams) {
    prefetch<Cache::second>(words, 4096, 4 * kBits * kTrellisStreams);
    for_states<kBits>(words, [&](int value, U32 states) {
      const U32 codes = splat_quad(input.twice[tile * kTrellisTileColumns + trellis_column(value)]);
      U32& sum = sums[value / 4 % 2];
      sum = add_short_products(sum, add_byte_pairs(states * multiplier), codes);
    });
  }
  dots.low = sums[0];
  dots.high = sums[1];
}

// For each two columns, their sums of bytes side by side.
[[gnu::noinline, gnu::flatten]] inline void decode_shorts(const TrellisShape& shape,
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

template <int kRows>
[[gnu::always_inline]] inline void dot_rows(const Dots* pairs, const ShortBlock* inputs,
                                            Dots* dots) {
  U32 sums[kRows][2];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) sums[row][0] = sums[row][1] = dots[row].low;
#pragma GCC unroll 2
  for (int pair = 0; pair < kTrellisBlock / 2; ++pair) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const U32 codes = splat_quad(inputs[row].codes + 2 * pair);
      sums[row][0] = add_short_products(sums[row][0], pairs[pair].low, codes);
      sums[row][1] = add_short_products(sums[row][1], pairs[pair].high, codes);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    dots[row].low = sums[row][0];
    dots[row].high = sums[row][1];
  }
}

// Integer sums are exact, so one row may take another way to them than several.
[[gnu::noinline]] inline void sum_shorts(const TrellisShape& shape, const std::uint32_t* words,
                                         const ShortBlock* inputs, int rows, Pair* sums) {
  constexpr int kStep = 4;
  for (int first = 0; first < shape.columns; first += kTrellisBlock) {
    Dots pairs[kTrellisBlock / 2];
    if (rows > 1) decode_shorts(shape, words, pairs);
    for (int row = 0; row < rows; row += kStep) {
      const int count = std::min(kStep, rows - row);
      Dots dots[kStep];
      for (int i = 0; i < count; ++i)
        dots[i].low = dots[i].high = splat_quad(&inputs[row + i].start);
      if (rows == 1) {
        with_constant<8>(shape.bits,
                         [&]<int kBits> { dot_one_row<kBits>(words, *inputs, dots[0]); });
      } else {
        with_constant<kStep>(count, [&]<int kRows> { dot_rows<kRows>(pairs, inputs + row, dots); });
      }
      for (int i = 0; i < count; ++i) {
        const F32 slope = splat(inputs[row + i].slope);
        const F32 offset = splat(inputs[row + i].offset);
        sums[row + i].low += multiply_add(to_floats(bits_as<I32>(dots[i].low)), slope, offset);
        sums[row + i].high += multiply_add(to_floats(bits_as<I32>(dots[i].high)), slope, offset);
      }
    }
    words += kBlockTiles * shape.tile_words();
    inputs += rows;
  }
}

template <class Input>
inline void multiply_streams(void (*sum)(const TrellisShape&, const std::uint32_t*, const Input*,
                                         int, Pair*),
                             const TrellisShape& shape, const std::uint32_t* panel,
                             const Input* inputs, int rows, float* outputs) {
  for (int stream = 0; stream < kTrellisStreams; stream += kLanes) {
    alignas(kCacheLineBytes) Pair sums[InputBlock::kMaxRows];
    std::fill_n(sums, rows, Pair{});
    sum(shape, panel + stream, inputs, rows, sums);
    for (int row = 0; row < rows; ++row) {
      float lanes[2][kLanes];
      store(sums[row].low, lanes[0]);
      store(sums[row].high, lanes[1]);
      float* output = outputs + std::ptrdiff_t{row} * shape.rows;
      for (int i = 0; i < 2 * kLanes; i += 8) {
        std::copy_n(&lanes[i / kLanes][i % kLanes], 8,
                    output + trellis_row(stream + i % kLanes, i / kLanes * 4));
      }
    }
  }
}

inline void multiply_trellis_floats(const TrellisShape& shape, const std::uint32_t* panel,
                                    const float* inputs, int rows, float* outputs) {
  multiply_streams(shape.codebook == Codebook::mul1 ? sum_streams<true> : sum_streams<false>, shape,
                   panel, inputs, rows, outputs);
}

inline void multiply_trellis_shorts(const TrellisShape& shape, const std::uint32_t* panel,
                                    const ShortBlock* inputs, int rows, float* outputs) {
  multiply_streams(sum_shorts, shape, panel, inputs, rows, outputs);
}

}  // namespace
}  // namespace keel::cpu
