#pragma once

#include "backends/cpu/simd/lines.h"

// An EXL3 panel times a block of rows. A lane follows one stream, so a Pair is a column of the rows
// of kLanes streams. The arithmetic for a row is the same however many there are.
namespace keel::cpu {
namespace {

using States = U32[kStreamValues];

template <int kBits>
[[gnu::always_inline]] inline void read_states(const std::uint32_t* tile, States& states) {
  U32 before = rotate_eights(load<U32>(tile + (kBits - 1) * kTrellisStreams));
#pragma GCC unroll 8
  for (int word = 0; word < kBits; ++word) {
    const U32 own = load<U32>(tile + word * kTrellisStreams);
    // Any 16 bits that begin in the word before lie in this.
    const U32 across = (before << 16) + (own >> 16);
#pragma GCC unroll 32
    for (int value = 32 * word / kBits; value < 32 * (word + 1) / kBits; ++value) {
      const int end = (value + 1) * kBits - 32 * word;
      states[value] = (end >= 16 ? own >> (32 - end) : across >> (16 - end)) & 0xffffU;
    }
    before = own;
  }
}

// The float16 on top of each word, as unrounded_value() changes it.
inline F32 top_half(U32 hashes) {
  constexpr std::uint32_t kMask = 0x80000000 | (kHalfMask & 0x7fff) << 13;
  constexpr std::uint32_t kFlip = (kHalfFlip << 13) + (112U << 23);
  return bits_as<F32>((bits_as<U32>(bits_as<I32>(hashes) >> 3) & kMask) ^ kFlip);
}

template <bool kMul1, bool kRounds>
inline F32 value_at(U32 states, U32 multiplier, U32 addend) {
  F32 value;
  if constexpr (kMul1) {
    value = multiply_add(to_floats(sum_of_bytes(states * multiplier)), splat(kMul1Slope),
                         splat(kMul1Offset));
  } else {
    const U32 hashes = states * multiplier + addend;
    value = top_half(hashes) + top_half(hashes << 16);
  }
  if constexpr (!kRounds) return value;
  // No value is so small that it has bits which a subnormal float16 lacks.
  const U32 bits = bits_as<U32>(value);
  return bits_as<F32>((bits + 0xfffU + (bits >> 13 & 1U)) & ~0x1fffU);
}

// Calls use(column, Pair of weights) for the columns of a tile, in a fixed order.
template <bool kMul1, bool kRounds, class Use>
[[gnu::always_inline]] inline void for_columns(const States& states, Codebook codebook,
                                               const Use& use) {
  const U32 multiplier = U32{} + multiplier_of(codebook);
  const U32 addend = U32{} + addend_of(codebook);
#pragma GCC unroll 16
  for (int column = 0; column < kTrellisTileColumns; ++column) {
    const int value = column % 8 / 2 * 8 + column / 8 * 2 + column % 2;
    use(column, Pair{value_at<kMul1, kRounds>(states[value], multiplier, addend),
                     value_at<kMul1, kRounds>(states[value + 4], multiplier, addend)});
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
template <bool kMul1, bool kRounds>
[[gnu::noinline, gnu::flatten]] void sum_streams(const TrellisShape& shape,
                                                 const std::uint32_t* words, const float* inputs,
                                                 int rows, Pair* sums) {
  States states = {};
  for (int tile = 0; tile < shape.tiles_across(); ++tile) {
    prefetch<Cache::second>(words, 4096, 4 * shape.tile_words());
    with_constant<8>(shape.bits, [&]<int kBits> { read_states<kBits>(words, states); });
    const auto for_each = [&](const auto& use) {
      for_columns<kMul1, kRounds>(states, shape.codebook, use);
    };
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

inline void multiply_trellis_panel(const TrellisShape& shape, bool rounds,
                                   const std::uint32_t* panel, const float* inputs, int rows,
                                   float* outputs) {
  const auto sum = shape.codebook == Codebook::mul1
                       ? (rounds ? sum_streams<true, true> : sum_streams<true, false>)
                       : (rounds ? sum_streams<false, true> : sum_streams<false, false>);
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

}  // namespace
}  // namespace keel::cpu
