#pragma once

#include "backends/cpu/simd/lines.h"

// The product of one tile of floats and a few input rows. add_tile() adds it to the rows' running
// sums, and does the same arithmetic for a row whatever kRows is.
namespace keel::cpu {
namespace {

template <int kRows, class T>
[[gnu::always_inline]] inline void multiply_tile(Halves<FloatTile<T>> tiles,
                                                 const float* const* factors, Pair* products) {
  add_line_products<kRows, T>({tiles[0].columns, tiles[1].columns}, 0, kTileColumns, factors,
                              products);
}

inline U32 pairs_of(Halves<Bf16Tile> tiles, std::ptrdiff_t pair, int half) {
  return load<U32>(tiles[half].pairs[pair][first_lane(half)]);
}

template <int kRows>
[[gnu::always_inline]] inline void multiply_tile(Halves<Bf16Tile> tiles,
                                                 const float* const* factors, Pair* products) {
  // Two loops, since g++ 12 spills sums in one that takes both columns of a pair.
#pragma GCC unroll 2
  for (std::ptrdiff_t pair = 0; pair < kTileColumns / 2; ++pair) {
    const Pair even{bits_as<F32>(pairs_of(tiles, pair, 0) << 16),
                    bits_as<F32>(pairs_of(tiles, pair, 1) << 16)};
    add_products<kRows>(even, factors, 2 * pair, products);
  }
#pragma GCC unroll 2
  for (std::ptrdiff_t pair = 0; pair < kTileColumns / 2; ++pair) {
    const Pair odd{bits_as<F32>(pairs_of(tiles, pair, 0) & 0xffff0000U),
                   bits_as<F32>(pairs_of(tiles, pair, 1) & 0xffff0000U)};
    add_products<kRows>(odd, factors, 2 * pair + 1, products);
  }
}

#if defined(KEEL_SIMD_BF16_DOTS)
template <int kRows>
[[gnu::always_inline]] inline void multiply_tile(Halves<Bf16Tile> tiles, const BF16* const* factors,
                                                 Pair* products) {
#pragma GCC unroll 4
  for (std::ptrdiff_t pair = 0; pair < kTileColumns / 2; ++pair) {
    const U32 weights[2] = {pairs_of(tiles, pair, 0), pairs_of(tiles, pair, 1)};
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const U32 inputs = splat_quad(factors[row] + 2 * pair);
      products[row].low = add_pair_products(products[row].low, weights[0], inputs);
      products[row].high = add_pair_products(products[row].high, weights[1], inputs);
    }
  }
}
#endif

// `scales` is a Pair by which the products are multiplied, or nothing.
template <int kRows, class Tile, FloatingGroup Group, class... Scales>
inline void add_tile(Halves<Tile> tiles, const Group* inputs, Pair* sums, const Scales&... scales) {
  decltype(+inputs->values) factors[kRows];
  Pair products[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    factors[row] = inputs[row].values;
    products[row] = Pair{};
  }
  multiply_tile<kRows>(tiles, factors, products);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    sums[row].low += (products[row].low * ... * scales.low);
    sums[row].high += (products[row].high * ... * scales.high);
  }
}

}  // namespace
}  // namespace keel::cpu
