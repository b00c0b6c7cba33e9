#pragma once

#include "backends/cpu/simd/lines.h"

// The product of one weight tile and a few input rows. Each overload of add_tile() adds it to
// the rows' running sums, and does the same arithmetic for a row whatever kRows is.
namespace keel::cpu {
namespace {

// Quantized tiles as the dot products take them, with a byte for each code.
template <class Tile>
struct Unpacked {
  U32 codes[kTileQuads][2];
  Pair scales;
};

// Four columns of the rows that make one half of a Pair.
inline U32 codes_of(Halves<Int8Tile> tiles, int quad, int half) {
  return load<U32>(tiles[half].codes[quad][first_lane(half)]);
}

inline U32 codes_of(Halves<Int4Tile> tiles, int quad, int half) {
  constexpr int kStored = kTileQuads / 2;
  return load<U32>(tiles[half].codes[quad % kStored][first_lane(half)]) >> quad / kStored * 4 &
         0x0f0f0f0fU;
}

template <QuantizedTile Tile>
inline U32 quad_of(Halves<Tile> tiles, int quad, int half) {
  const U32 codes = codes_of(tiles, quad, half);
  return std::is_same_v<Tile, Int8Tile> ? byte_weights(codes) : codes;
}

template <class Tile>
inline U32 quad_of(const Unpacked<Tile>& tiles, int quad, int half) {
  return tiles.codes[quad][half];
}

template <QuantizedTile Tile>
inline Pair scales_of(Halves<Tile> tiles) {
  return load_lines<F16>({&tiles[0].scales, &tiles[1].scales});
}

template <class Tile>
inline Pair scales_of(const Unpacked<Tile>& tiles) {
  return {tiles.scales.low, tiles.scales.high};
}

template <QuantizedTile Tile>
inline Unpacked<Tile> unpack(Halves<Tile> tiles) {
  Unpacked<Tile> unpacked;
#pragma GCC unroll 8
  for (int quad = 0; quad < kTileQuads; ++quad) {
    unpacked.codes[quad][0] = quad_of(tiles, quad, 0);
    unpacked.codes[quad][1] = quad_of(tiles, quad, 1);
  }
  unpacked.scales = scales_of(tiles);
  return unpacked;
}

// Exact, since a code times a half fits in a float.
template <QuantizedTile Tile>
inline void decode(Halves<Tile> tiles, FloatTile<float> (&decoded)[kPairLines]) {
  constexpr int kZero = std::is_same_v<Tile, Int4Tile> ? 8 : 0;
  const Pair scales = scales_of(tiles);
  for (int i = 0; i < kTileColumns; ++i) {
    for (int half = 0; half < 2; ++half) {
      const U32 on_top = codes_of(tiles, i / kQuad, half) << (24 - i % kQuad * 8);
      const F32 codes = to_floats((bits_as<I32>(on_top) >> 24) - kZero);
      store(codes * (half == 0 ? scales.low : scales.high),
            decoded[half % kPairLines].columns[i].values + first_lane(half));
    }
  }
}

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

template <int kRows, class Tile, FloatingGroup Group>
inline void add_tile(Halves<Tile> tiles, const Group* inputs, Pair* sums) {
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
    sums[row].low += products[row].low;
    sums[row].high += products[row].high;
  }
}

inline constexpr int kIntegerRows = 4;

// `Form` is Halves or Unpacked.
template <int kRows, template <class> class Form, class Tile>
[[gnu::always_inline]] inline void add_tile(const Form<Tile>& tile, const Int8Group* inputs,
                                            Pair* sums) {
  constexpr bool kBytes = std::is_same_v<Tile, Int8Tile>;
  std::conditional_t<kBytes, I32, U32> dots[kRows][2];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const U32 start = splat_quad(&inputs[row].nibble_start);
    if constexpr (kBytes) {
      dots[row][0] = dots[row][1] = byte_start(start);
    } else {
      dots[row][0] = dots[row][1] = start;
    }
  }
#pragma GCC unroll 8
  for (int quad = 0; quad < kTileQuads; ++quad) {
    const U32 weights[2] = {quad_of(tile, quad, 0), quad_of(tile, quad, 1)};
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const U32 codes = splat_quad(inputs[row].codes + quad * kQuad);
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        if constexpr (kBytes) {
          dots[row][half] = add_byte_products(dots[row][half], weights[half], codes);
        } else {
          dots[row][half] = add_nibble_products(dots[row][half], weights[half], codes);
        }
      }
    }
  }
  const Pair scales = scales_of(tile);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    I32 low;
    I32 high;
    if constexpr (kBytes) {
      low = dots[row][0];
      high = dots[row][1];
    } else {
      low = nibble_total(dots[row][0]);
      high = nibble_total(dots[row][1]);
    }
    const F32 scale = splat(inputs[row].scale);
    sums[row].low = multiply_add(to_floats(low), scales.low * scale, sums[row].low);
    sums[row].high = multiply_add(to_floats(high), scales.high * scale, sums[row].high);
  }
}

}  // namespace
}  // namespace keel::cpu
