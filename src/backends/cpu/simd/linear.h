#pragma once

#include "backends/cpu/simd/tiles.h"

namespace keel::cpu {
namespace {

inline void quantize(const float* values, Int8Group& group) {
  // Comparing bits ranks NaN highest, so it reaches the scale and from there the output.
  I32 magnitudes{};
  for (int i = 0; i < kTileColumns; i += kLanes) {
    magnitudes = max(magnitudes, load<I32>(values + i) & 0x7fffffff);
  }
  const auto largest = std::bit_cast<float>(largest_lane(magnitudes));
  I32 codes[4] = {};
  if (largest > 0x1p-120F && largest < INFINITY) {
    const F32 factor = splat(127 / largest);
    for (int i = 0; i < 4; ++i) {
      const F32 rounded = multiply_add(load(values + i * kLanes), factor, splat(kRounder));
      codes[i] = reinterpret_cast<I32>(rounded) - std::bit_cast<std::int32_t>(kRounder);
    }
  }
  store_bytes(codes, group.codes);
  group.scale = largest / 127;
  group.nibble_start = nibble_start(-8 * sum_of_lanes(codes[0] + codes[1] + codes[2] + codes[3]));
}

inline void prepare_input(const float* values, int count, const InputBlock& block, int row) {
  for (int first = 0, index = row; first < count; first += kTileColumns, index += block.rows) {
    if (block.quantized) {
      quantize(values + first, static_cast<Int8Group*>(block.groups)[index]);
      continue;
    }
    float* group = static_cast<FloatGroup*>(block.groups)[index].values;
    for (int i = 0; i < kTileColumns; i += kLanes) {
      store(load_first(values + first + i, count - first - i), group + i);
    }
  }
}

// How far ahead of the tile in use its panel is fetched from memory.
inline constexpr std::size_t kPrefetchBytes = 2048;

// Calls body(tile, inputs) for each tile of a panel, with the block's input groups that meet it.
template <class Group, class Tile, class Body>
[[gnu::noinline, gnu::flatten]] void for_each_tile(std::span<const Tile> panel,
                                                   const InputBlock& block, Body body) {
  const auto* inputs = static_cast<const Group*>(block.groups);
  const int rows = block.rows;
  for (const Tile& tile : panel) {
    prefetch(&tile, kPrefetchBytes, sizeof tile);
    body(tile, inputs);
    inputs += rows;
  }
}

template <class T>
[[gnu::noinline]] void add_tile_to_rows(const FloatTile<T>& tile, const FloatGroup* inputs,
                                        int rows, Pair* sums) {
  for (int row = 0, count = 0; row < rows; row += count) {
    // The last two steps are even, since a step of one or two rows would wait on its own sums.
    const int left = rows - row;
    count = left <= kFloatRows ? left : std::min(kFloatRows, (left + 1) / 2);
    with_constant<kFloatRows>(count,
                              [&]<int kRows> { add_tile<kRows>(tile, inputs + row, sums + row); });
  }
}

template <class Tile>
inline void sum_floats(std::span<const Tile> panel, const InputBlock& block, Pair* sums) {
  for_each_tile<FloatGroup>(panel, block,
                            [sums, rows = block.rows](const Tile& tile, const FloatGroup* inputs) {
                              if constexpr (QuantizedTile<Tile>) {
                                alignas(kCacheLineBytes) FloatTile<float> decoded;
                                decode(tile, decoded);
                                add_tile_to_rows(decoded, inputs, rows, sums);
                              } else {
                                add_tile_to_rows(tile, inputs, rows, sums);
                              }
                            });
}

// Keeps the compiler from hoisting a tile's loads into more registers than there are.
inline void keep_in_memory(const auto& tile) { asm volatile("" : : "r"(&tile) : "memory"); }

template <class Tile>
inline void add_tile_to_rows(const Tile& tile, const Int8Group* inputs, int rows, Pair* sums) {
  for (; rows >= kIntegerRows; rows -= kIntegerRows) {
    keep_in_memory(tile);
    add_tile<kIntegerRows>(tile, inputs, sums);
    inputs += kIntegerRows;
    sums += kIntegerRows;
  }
  keep_in_memory(tile);
  with_constant<kIntegerRows - 1>(rows, [&]<int kRows> { add_tile<kRows>(tile, inputs, sums); });
}

template <QuantizedTile Tile>
inline void sum_integers(std::span<const Tile> panel, const InputBlock& block, Pair* sums) {
  if constexpr (std::is_same_v<Tile, Int4Tile>) {
    // Unpacking a tile pays only when several steps follow.
    if (block.rows <= kIntegerRows) {
      return with_constant<kIntegerRows>(block.rows, [&]<int kRows> {
        for_each_tile<Int8Group>(panel, block, [sums](const Tile& tile, const Int8Group* inputs) {
          add_tile<kRows>(tile, inputs, sums);
        });
      });
    }
  }
  for_each_tile<Int8Group>(panel, block,
                           [sums, rows = block.rows](const Tile& tile, const Int8Group* inputs) {
                             if constexpr (std::is_same_v<Tile, Int4Tile>) {
                               add_tile_to_rows(unpack(tile), inputs, rows, sums);
                             } else {
                               add_tile_to_rows(tile, inputs, rows, sums);
                             }
                           });
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
inline F32 gelu_tanh(F32 x) {
  return times_sigmoid(x, x * multiply_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
}

inline F32 gelu_erf(F32 x) {
  for (int i = 0; i < kLanes; ++i) x[i] *= 0.5F * std::erfc(x[i] * -0.70710678F);
  return x;
}

// `count` of the weight's rows are left from this panel's first.
inline void store_outputs(ops::Epilogue epilogue, Pair sums, float* output, int count) {
  static_assert(ops::kGateRun == kLanes);
  switch (epilogue) {
    case ops::Epilogue::none: break;
    case ops::Epilogue::add:
      sums.low += load_first(output, count);
      sums.high += load_first(output + kLanes, count - kLanes);
      break;
    case ops::Epilogue::gelu_tanh: sums = {gelu_tanh(sums.low), gelu_tanh(sums.high)}; break;
    case ops::Epilogue::gelu_erf: sums = {gelu_erf(sums.low), gelu_erf(sums.high)}; break;
    case ops::Epilogue::swiglu: return store(times_sigmoid(sums.low, sums.low) * sums.high, output);
  }
  store_first(sums.low, output, count);
  store_first(sums.high, output + kLanes, count - kLanes);
}

inline void multiply_panel(const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                           const InputBlock& block, int panel) {
  const int first = panel * kPanelRows;
  const int count = spec.weight.rows - first;
  const int column = spec.epilogue == ops::Epilogue::swiglu ? first / 2 : first;
  Pair bias{};
  if (spec.has_bias) {
    bias = {load_first(args.bias + first, count),
            load_first(args.bias + first + kLanes, count - kLanes)};
  }
  alignas(kCacheLineBytes) Pair sums[InputBlock::kMaxRows];
  for (int row = 0; row < block.rows; ++row) sums[row] = Pair{bias.low, bias.high};

  visit_tile(spec.weight.format, [&]<class Tile>(std::type_identity<Tile>) {
    const std::span<const Tile> tiles = panel_at<Tile>(args.weight, spec.weight, panel);
    if constexpr (QuantizedTile<Tile>) {
      if (block.quantized) return sum_integers(tiles, block, sums);
    }
    sum_floats(tiles, block, sums);
  });

  for (int row = 0; row < block.rows; ++row) {
    store_outputs(spec.epilogue, {sums[row].low, sums[row].high},
                  args.output.row<float>(block.first_row + row) + column, count);
  }
}

}  // namespace
}  // namespace keel::cpu
