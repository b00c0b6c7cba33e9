#pragma once

#include "backends/cpu/simd/coded_tiles.h"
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
  I32 codes[kGroupVectors] = {};
  I32 total{};
  if (largest > 0x1p-120F && largest < INFINITY) {
    const F32 factor = splat(127 / largest);
    for (int i = 0; i < kGroupVectors; ++i) {
      const F32 rounded = multiply_add(load(values + i * kLanes), factor, splat(kRounder));
      codes[i] = bits_as<I32>(rounded) - std::bit_cast<std::int32_t>(kRounder);
      total += codes[i];
    }
  }
  store_bytes(codes, group.codes);
  group.scale = largest / 127;
  group.nibble_start = pair_starts(-8 * sum_of_lanes(total), 0);
}

inline void add_sums(SummedGroup& group) {
  int pairs[2][2] = {};  // in each half, of every quad's first two codes and of its last two
#pragma GCC unroll 32
  for (int i = 0; i < kTileColumns; ++i) pairs[2 * i / kTileColumns][i / 2 % 2] += group.codes[i];
  for (int half = 0; half < 2; ++half) {
    group.half_starts[half] = pair_starts(-32 * pairs[half][0], -32 * pairs[half][1]);
  }
  const int first = pairs[0][0] + pairs[1][0];
  const int last = pairs[0][1] + pairs[1][1];
  group.e2m1_start = pair_starts(-kE2m1Lift * first, -kE2m1Lift * last);
  group.total = static_cast<float>(first + last);
  group.sum = group.total * group.scale;
}

inline void prepare_input(const float* values, int count, const InputBlock& block, int row) {
  for (int first = 0, index = row; first < count; first += kTileColumns, index += block.rows) {
    if (block.kind == GroupKind::int8) {
      quantize(values + first, static_cast<Int8Group*>(block.groups)[index]);
      continue;
    }
    if (block.kind == GroupKind::summed) {
      SummedGroup& group = static_cast<SummedGroup*>(block.groups)[index];
      quantize(values + first, group);
      add_sums(group);
      continue;
    }
    const auto part = [&](int i) { return load_first(values + first + i, count - first - i); };
#if defined(KEEL_SIMD_BF16_DOTS)
    if (block.kind == GroupKind::bf16) {
      round_to_bf16({part(0), part(kLanes)}, static_cast<Bf16Group*>(block.groups)[index]);
      continue;
    }
#endif
    float* group = static_cast<FloatGroup*>(block.groups)[index].values;
    for (int i = 0; i < kTileColumns; i += kLanes) store(part(i), group + i);
  }
}

// How far ahead of the tile in use its panel is fetched from memory.
inline constexpr std::size_t kPrefetchBytes = 16384 / kPairLines;

// The one or two panels that give a Pair of outputs.
template <class Tile>
struct Panels {
  Halves<Tile> first;
  std::ptrdiff_t tiles;
};

// Calls body(weights, inputs) for each 32 columns, with the block's input groups that meet them.
// The weights are Halves of float tiles, or else a Packed group.
template <class Group, class Tile, class Body>
[[gnu::noinline, gnu::flatten]] void for_each_tile(const Panels<Tile>& panels,
                                                   const InputBlock& block, Body body) {
  const auto* inputs = static_cast<const Group*>(block.groups);
  const int rows = block.rows;
  const auto [first, count] = panels;
  constexpr auto kAhead = static_cast<std::ptrdiff_t>(ceil_div(kPrefetchBytes, sizeof(Tile)));
  const std::ptrdiff_t whole_panels = kAhead / count;
  const std::ptrdiff_t rest = kAhead % count;
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const Halves<Tile> tiles = first + i;
    // Past its end, each half's stream goes on in its own panel of the next Pair.
    const std::ptrdiff_t ends = whole_panels + (i + rest < count ? 0 : 1);
    const std::size_t ahead = sizeof(Tile) * (kAhead + ends * (kPairLines - 1) * count);
    constexpr std::size_t kShare = ceil_div(sizeof(Tile), kTileGroups<Tile>);
#pragma GCC unroll 1
    for (int group = 0; group < kTileGroups<Tile>; ++group, inputs += rows) {
      // A tile of fp32 is so long a burst that the processor's own prefetcher does better.
      for (int half = 0; half < kPairLines && !std::is_same_v<Tile, FloatTile<float>>; ++half) {
        prefetch<Cache::second>(&tiles[half], ahead + group * kShare, kShare);
      }
      if constexpr (QuantizedTile<Tile>) {
        body(Packed(tiles, group), inputs);
      } else {
        body(tiles, inputs);
      }
    }
  }
}

template <class Tile, FloatingGroup Group, class... Scales>
[[gnu::noinline]] void add_tile_to_rows(Halves<Tile> tiles, const Group* inputs, int rows,
                                        Pair* sums, const Scales&... scales) {
  for (int row = 0, count = 0; row < rows; row += count) {
    count = float_rows_in_step(rows - row);
    with_constant<kFloatRows>(
        count, [&]<int kRows> { add_tile<kRows>(tiles, inputs + row, sums + row, scales...); });
  }
}

// Its scales multiply the products, which is less work than each weight.
inline void add_fp8_to_rows(const Packed<CodedTile<WeightFormat::fp8>>& group,
                            const FloatGroup* inputs, int rows, Pair* sums) {
  const Pair stored = group.scales(0);
  const Pair scales{stored.low * E4M3::kHalfRatio, stored.high * E4M3::kHalfRatio};
  const Halves<FloatTile<E4M3>> codes = group.floats();
  if (rows < kFloatRows) return add_tile_to_rows(codes, inputs, rows, sums, scales);
  alignas(kCacheLineBytes) FloatTile<float> widened[kPairLines];
  for (int i = 0; i < kTileColumns; ++i) {
    const Pair column = load_lines<E4M3>({codes[0].columns + i, codes[1].columns + i});
    store(column.low, widened[0].columns[i].values);
    store(column.high, widened[kPairLines - 1].columns[i].values + first_lane(1));
  }
  add_tile_to_rows<FloatTile<float>>({widened, widened + kPairLines - 1}, inputs, rows, sums,
                                     scales);
}

template <FloatingGroup Group, class Tile>
inline void sum_floats(const Panels<Tile>& panels, const InputBlock& block, Pair* sums) {
  for_each_tile<Group>(panels, block,
                       [sums, rows = block.rows](const auto& tiles, const Group* inputs) {
                         if constexpr (std::is_same_v<Tile, CodedTile<WeightFormat::fp8>>) {
                           add_fp8_to_rows(tiles, inputs, rows, sums);
                         } else if constexpr (QuantizedTile<Tile>) {
                           alignas(kCacheLineBytes) FloatTile<float> decoded[kPairLines];
                           decode(tiles, decoded);
                           add_tile_to_rows<FloatTile<float>>({decoded, decoded + kPairLines - 1},
                                                              inputs, rows, sums);
                         } else {
                           add_tile_to_rows(tiles, inputs, rows, sums);
                         }
                       });
}

// Only sets with wide vectors have the registers to hold an unpacked tile.
inline constexpr bool kTileFitsRegisters = kLanes == 16;

// Keeps the compiler from hoisting a tile's loads into more registers than there are.
inline void keep_in_memory(const void* tile) {
  if constexpr (!kTileFitsRegisters) asm volatile("" : : "r"(tile) : "memory");
}

template <class Form, class Group>
inline void add_group_to_rows(const Form& group, const Group* inputs, int rows, Pair* sums) {
  for (; rows >= kIntegerRows; rows -= kIntegerRows) {
    keep_in_memory(group.memory());
    add_group<kIntegerRows>(group, inputs, sums);
    inputs += kIntegerRows;
    sums += kIntegerRows;
  }
  keep_in_memory(group.memory());
  with_constant<kIntegerRows - 1>(rows, [&]<int kRows> { add_group<kRows>(group, inputs, sums); });
}

template <QuantizedTile Tile>
inline void sum_integers(const Panels<Tile>& panels, const InputBlock& block, Pair* sums) {
  using Group = IntegerGroup<Tile>;
  constexpr bool kUnpacks = Tile::kCoding.bits < 8 || kTileFitsRegisters;
  if constexpr (kUnpacks) {
    // Unpacking a group pays only when several steps follow.
    if (block.rows <= kIntegerRows) {
      return with_constant<kIntegerRows>(block.rows, [&]<int kRows> {
        for_each_tile<Group>(panels, block, [sums](const Packed<Tile>& group, const Group* inputs) {
          add_group<kRows>(group, inputs, sums);
        });
      });
    }
  }
  for_each_tile<Group>(panels, block,
                       [sums, rows = block.rows](const Packed<Tile>& group, const Group* inputs) {
                         if constexpr (kUnpacks) {
                           add_group_to_rows(Unpacked(group), inputs, rows, sums);
                         } else {
                           add_group_to_rows(group, inputs, rows, sums);
                         }
                       });
}

// From runs of gate rows and up rows, in turns, to all gates in one half and all ups in the other.
template <class Vector>
inline Pair split_gates(Vector low, Vector high) {
  static_assert(ops::kGateRun == 8);
  if constexpr (kLanes == ops::kGateRun) {
    return {low, high};
  } else {
    return {
        __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23),
        __builtin_shufflevector(low, high, 8, 9, 10, 11, 12, 13, 14, 15, 24, 25, 26, 27, 28, 29, 30,
                                31)};
  }
}

// `count` of the weight's rows are left from the Pair's first.
[[gnu::always_inline]] inline void store_outputs(const ops::Linear::Spec& spec, Pair sums,
                                                 float* output, int count) {
  switch (spec.epilogue) {
    case ops::Epilogue::none: break;
    case ops::Epilogue::add:
      sums.low += load_first(output, count);
      sums.high += load_first(output + kLanes, count - kLanes);
      break;
    case ops::Epilogue::gelu_tanh: sums = {gelu_tanh(sums.low), gelu_tanh(sums.high)}; break;
    case ops::Epilogue::gelu_erf: sums = {gelu_erf(sums.low), gelu_erf(sums.high)}; break;
    case ops::Epilogue::swiglu: {
      const F32 most = splat(spec.limit.most);
      const auto capped = [&](F32 x) { return select(x > most, most, x); };
      const auto [gates, ups] = split_gates(capped(sums.low), capped(sums.high));
      return store_first(times_sigmoid(gates, gates) * max(-most, ups), output, count / 2);
    }
  }
  store_first(sums.low, output, count);
  store_first(sums.high, output + kLanes, count - kLanes);
}

inline void multiply_band(const ops::Linear::Spec& spec, const ops::Linear::Args& args,
                          const InputBlock& block, int band) {
  const int first = band * kPairValues;
  const int count = spec.weight.rows - first;
  const int column = spec.epilogue == ops::Epilogue::swiglu ? first / 2 : first;
  Pair bias{};
  if (spec.has_bias) {
    bias = {load_first(args.bias + first, count),
            load_first(args.bias + first + kLanes, count - kLanes)};
  }
  alignas(kCacheLineBytes) Pair sums[InputBlock::kMaxRows];
  for (int row = 0; row < block.rows; ++row) {
    sums[row].low = bias.low;
    sums[row].high = bias.high;
    // Each row's outputs lie in a page of their own, where the processor foresees nothing.
    prefetch<Cache::first>(args.output.row<float>(block.first_row + row) + column, 0, sizeof(Pair));
  }

  visit_tile(spec.weight.format, [&]<class Tile>(std::type_identity<Tile>) {
    const std::span low = panel_at<Tile>(args.weight, spec.weight, first / kPanelRows);
    const Tile* high = low.data() + (count > kPanelRows ? low.size() : 0);
    const Panels<Tile> panels{{low.data(), high}, std::ssize(low)};
    if constexpr (QuantizedTile<Tile>) {
      if constexpr (Tile::kCoding.numbers != Numbers::e4m3) {
        if (block.kind != GroupKind::f32) return sum_integers(panels, block, sums);
      }
    } else if constexpr (kHasBf16Dots && std::is_same_v<Tile, Bf16Tile>) {
      if (block.kind == GroupKind::bf16) return sum_floats<Bf16Group>(panels, block, sums);
    }
    sum_floats<FloatGroup>(panels, block, sums);
  });

  for (int row = 0; row < block.rows; ++row) {
    store_outputs(spec, {sums[row].low, sums[row].high},
                  args.output.row<float>(block.first_row + row) + column, count);
  }
}

}  // namespace
}  // namespace keel::cpu
