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

template <class Group>
inline constexpr int kRowsAtOnce = std::is_same_v<Group, Int8Group> ? kIntegerRows : kFloatRows;

template <class Tile, class Group>
inline void add_tile_to_rows(const Tile& tile, const Group* inputs, int rows, Pair* sums) {
  constexpr int kStep = kRowsAtOnce<Group>;
  int row = 0;
  for (; row + kStep <= rows; row += kStep) {
    // Keeps the compiler from hoisting the tile's loads into more registers than there are.
    asm volatile("" : : "r"(&tile) : "memory");
    add_tile<kStep>(tile, inputs + row, sums + row);
  }
  with_constant<kStep - 1>(rows - row,
                           [&]<int kRows> { add_tile<kRows>(tile, inputs + row, sums + row); });
}

// `Unpacked` is the form in which a tile serves many rows. Few rows read it as it is stored.
template <class Tile, class Unpacked, class Group>
[[gnu::noinline]] void sum_panel(const void* panel, int tile_count, const InputBlock& block,
                                 Pair* sums) {
  const auto* tiles = static_cast<const Tile*>(panel);
  const auto* inputs = static_cast<const Group*>(block.groups);
  const int rows = block.rows;
  if constexpr (QuantizedTile<Tile> == std::is_same_v<Group, Int8Group>) {
    if (rows <= kRowsAtOnce<Group>) {
      return with_constant<kRowsAtOnce<Group>>(rows, [&]<int kRows> {
        for (int i = 0; i < tile_count; ++i) {
          prefetch(tiles + i, kPrefetchBytes, sizeof(Tile));
          add_tile<kRows>(tiles[i], inputs + i * kRows, sums);
        }
      });
    }
  }
  for (int i = 0; i < tile_count; ++i, inputs += rows) {
    prefetch(tiles + i, kPrefetchBytes, sizeof(Tile));
    if constexpr (std::is_same_v<Tile, Unpacked>) {
      add_tile_to_rows(tiles[i], inputs, rows, sums);
    } else {
      alignas(kCacheLineBytes) Unpacked unpacked;
      unpack(tiles[i], unpacked);
      add_tile_to_rows(unpacked, inputs, rows, sums);
    }
  }
}

inline auto panel_summer(WeightFormat format, bool quantized_input) {
  using Floats = FloatTile<float>;
  switch (format) {
    case WeightFormat::f32: return sum_panel<Floats, Floats, FloatGroup>;
    case WeightFormat::f16: return sum_panel<FloatTile<F16>, Floats, FloatGroup>;
    case WeightFormat::bf16: return sum_panel<FloatTile<BF16>, Floats, FloatGroup>;
    case WeightFormat::int8:
      return quantized_input ? sum_panel<Int8Tile, Int8Tile, Int8Group>
                             : sum_panel<Int8Tile, Floats, FloatGroup>;
    case WeightFormat::int4: break;
  }
  return quantized_input ? sum_panel<Int4Tile, NibbleTile, Int8Group>
                         : sum_panel<Int4Tile, Floats, FloatGroup>;
}

inline F32 times_sigmoid(F32 x, F32 of) { return x / (1 + exp(-of)); }

// (1 + tanh(u)) / 2 is sigmoid(2u).
inline F32 gelu_tanh(F32 x) {
  return times_sigmoid(x, x * multiply_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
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
  for (int row = 0; row < block.rows; ++row) sums[row] = bias;

  panel_summer(spec.weight.format, block.quantized)(
      static_cast<const std::byte*>(args.weight) + panel * panel_bytes(spec.weight),
      panel_tiles(spec.weight), block, sums);

  for (int row = 0; row < block.rows; ++row) {
    store_outputs(spec.epilogue, sums[row], args.output.row<float>(block.first_row + row) + column,
                  count);
  }
}

}  // namespace
}  // namespace keel::cpu
