#pragma once

#include "backends/cpu/simd/lines.h"

// One group of a quantized tile: as floats, or multiplied by a few rows of integers. add_group()
// does the same arithmetic for a row whatever kRows is.
namespace keel::cpu {
namespace {

// Whether the dot products take a format's numbers as signed bytes.
constexpr bool needs_signs(const Coding& coding) {
  return coding.bits == 8 || coding.numbers == Numbers::iq4;
}

// What the numbers that they take are too large by.
constexpr int lift_of(const Coding& coding) {
  return coding.numbers == Numbers::e2m1 ? kE2m1Lift : coding.middle();
}

constexpr std::uint64_t lifted_table(const Coding& coding, int first) {
  std::uint64_t table = 0;
  for (int i = 0; i < 8; ++i) {
    table |=
        std::uint64_t{static_cast<std::uint8_t>(number_of(coding, first + i) + lift_of(coding))}
        << 8 * i;
  }
  return table;
}

// A group where it lies.
template <QuantizedTile Tile>
class Packed {
 public:
  static constexpr Coding kCoding = Tile::kCoding;

  Packed(Halves<Tile> tiles, int group) : tiles_(tiles), group_(group) {}

  const void* memory() const { return tiles_.low; }

  // The lifted numbers of four columns of the rows that make one half of a Pair, a byte each.
  U32 bytes(int quad, int half) const {
    if constexpr (kCoding.bits == 8) return word(quad * kQuad, half);
    constexpr int kStored = kTileQuads / 2;
    const U32 low = word(quad % kStored * kQuad, half) >> quad / kStored * 4 & 0x0f0f0f0fU;
    if constexpr (kCoding.has_table()) {
      constexpr std::uint64_t kLower = lifted_table(kCoding, 0);
      constexpr std::uint64_t kUpper = lifted_table(kCoding, 8);
      return look_up(kLower, kUpper, low);
    } else if constexpr (kCoding.bits > 4) {
      const int shift = kCoding.high_shift(quad * kQuad);
      const U32 high = word(kCoding.high_byte(quad * kQuad), half);
      const U32 in_place = shift < 4 ? high << (4 - shift) : high >> (shift - 4);
      return low + (in_place & (kCoding.bits == 5 ? 0x10101010U : 0x30303030U));
    } else {
      return low;
    }
  }

  // The same as the dot products take them.
  U32 weights(int quad, int half) const {
    return needs_signs(kCoding) ? byte_weights(bytes(quad, half)) : bytes(quad, half);
  }

  // Those of one of the group's columns.
  Pair scales(int column) const {
    const Pair scales = field<ScaleOf<kCoding.scale>>(0);
    return kCoding.steps > 0 ? times_steps(scales, kCoding.steps_at(), column) : scales;
  }

  // The mins or the zeros, whichever the format has.
  Pair shifts() const {
    if constexpr (kCoding.has_min) {
      const Pair mins = field<F16>(kCoding.min_at());
      return kCoding.steps > 0 ? times_steps(mins, kCoding.min_steps_at(), 0) : mins;
    } else {
      return kCoding.has_zero ? field<std::int8_t>(kCoding.zero_at()) : Pair{};
    }
  }

  Pair numbers(int column) const { return {integers(column, 0), integers(column, 1)}; }

  // The codes of a format whose codes are floats.
  Halves<FloatTile<E4M3>> floats() const {
    const auto of = [at = kCoding.codes_at(group_)](const Tile& tile) {
      return reinterpret_cast<const FloatTile<E4M3>*>(&tile.template line<E4M3>(at));
    };
    return {of(tiles_[0]), of(tiles_[1])};
  }

 private:
  F32 integers(int column, int half) const {
    const U32 on_top = bytes(column / kQuad, half) << (24 - column % kQuad * 8);
    return to_floats((bits_as<I32>(on_top) >> 24) - lift_of(kCoding));
  }

  U32 word(int byte, int half) const {
    const auto& line = tiles_[half].template line<std::uint32_t>(kCoding.codes_at(group_) + byte);
    return load<U32>(line.values + first_lane(half));
  }

  template <class T>
  Pair field(int at) const {
    return load_lines<T>({&tiles_[0].template line<T>(at), &tiles_[1].template line<T>(at)});
  }

  Pair times_steps(const Pair& values, int at, int column) const {
    constexpr int kRun = std::min(kCoding.step_columns(), kTileColumns);
    const Pair steps = field<std::int8_t>(at + group_ * (kTileColumns / kRun) + column / kRun);
    return {values.low * steps.low, values.high * steps.high};
  }

  Halves<Tile> tiles_;
  int group_;
};

// Sixteen-bit sums hold a whole group of 4-bit codes, but half a group of wider ones.
constexpr int runs_in_group(const Coding& coding) {
  return coding.bits == 5 || coding.bits == 6 ? 2 : 1;
}

// A group that several steps of rows will use.
template <QuantizedTile Tile>
class Unpacked {
 public:
  static constexpr Coding kCoding = Tile::kCoding;

  explicit Unpacked(const Packed<Tile>& group) {
#pragma GCC unroll 8
    for (int quad = 0; quad < kTileQuads; ++quad) {
      weights_[quad][0] = group.weights(quad, 0);
      weights_[quad][1] = group.weights(quad, 1);
    }
    for (int run = 0; run < kRuns; ++run) copy(group.scales(run * kRunColumns), scales_[run]);
    if constexpr (kCoding.has_min || kCoding.has_zero) copy(group.shifts(), shifts_);
  }

  const void* memory() const { return this; }
  U32 weights(int quad, int half) const { return weights_[quad][half]; }
  Pair scales(int column) const {
    return {scales_[column / kRunColumns].low, scales_[column / kRunColumns].high};
  }
  Pair shifts() const { return {shifts_.low, shifts_.high}; }

 private:
  static constexpr int kRuns = runs_in_group(kCoding);
  static constexpr int kRunColumns = kTileColumns / kRuns;

  static void copy(const Pair& from, Pair& to) {
    to.low = from.low;
    to.high = from.high;
  }

  U32 weights_[kTileQuads][2];
  Pair scales_[kRuns];
  Pair shifts_;
};

template <class Tile>
inline F32 value_of(F32 number, F32 scale, F32 shift) {
  if constexpr (Tile::kCoding.has_min) return multiply_add(number, scale, shift);
  return (Tile::kCoding.has_zero ? number - shift : number) * scale;
}

// To the very values of decode_row().
template <class Tile>
inline void decode(const Packed<Tile>& group, FloatTile<float> (&decoded)[kPairLines]) {
  constexpr Coding kCoding = Tile::kCoding;
  constexpr int kRun = std::min(kCoding.step_columns(), kTileColumns);
  const Pair shifts = group.shifts();
  for (int first = 0; first < kTileColumns; first += kRun) {
    const Pair scales = group.scales(first);
#pragma GCC unroll 4
    for (int i = first; i < first + kRun; ++i) {
      const Pair numbers = group.numbers(i);
      store(value_of<Tile>(numbers.low, scales.low, shifts.low), decoded[0].columns[i].values);
      store(value_of<Tile>(numbers.high, scales.high, shifts.high),
            decoded[kPairLines - 1].columns[i].values + first_lane(1));
    }
  }
}

inline constexpr int kIntegerRows = 4;

template <QuantizedTile Tile>
using IntegerGroup = std::conditional_t<needs_sums(Tile::kCoding), SummedGroup, Int8Group>;

// The exact dot products of one run of a group's columns. `Form` is Packed or Unpacked.
template <int kRows, class Form, class Group>
[[gnu::always_inline]] inline void multiply_run(const Form& group, int run, const Group* inputs,
                                                I32 (&totals)[kRows][2]) {
  constexpr Coding kCoding = Form::kCoding;
  constexpr bool kBytes = needs_signs(kCoding);
  constexpr int kQuads = kTileQuads / runs_in_group(kCoding);
  std::conditional_t<kBytes, I32, U32> dots[kRows][2];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    if constexpr (kBytes) {
      dots[row][0] = byte_start(splat_quad(&inputs[row].nibble_start));
    } else if constexpr (kCoding.numbers == Numbers::e2m1) {
      dots[row][0] = splat_quad(&inputs[row].e2m1_start);
    } else if constexpr (kCoding.bits == 6) {
      dots[row][0] = splat_quad(&inputs[row].half_starts[run]);
    } else {
      dots[row][0] = kCoding.middle() == 0 ? U32{} : splat_quad(&inputs[row].nibble_start);
    }
    dots[row][1] = dots[row][0];
  }
#pragma GCC unroll 8
  for (int quad = run * kQuads; quad < (run + 1) * kQuads; ++quad) {
    const U32 weights[2] = {group.weights(quad, 0), group.weights(quad, 1)};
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
#pragma GCC unroll 8
  for (int i = 0; i < 2 * kRows; ++i) {
    if constexpr (kBytes) {
      totals[i / 2][i % 2] = dots[i / 2][i % 2];
    } else {
      totals[i / 2][i % 2] = nibble_total(dots[i / 2][i % 2]);
    }
  }
}

template <int kRows, class Form, class Group>
[[gnu::always_inline]] inline void add_group(const Form& group, const Group* inputs, Pair* sums) {
  constexpr Coding kCoding = Form::kCoding;
  constexpr int kRuns = runs_in_group(kCoding);
#pragma GCC unroll 2
  for (int run = 0; run < kRuns; ++run) {
    I32 totals[kRows][2];
    multiply_run<kRows>(group, run, inputs, totals);
    const Pair scales = group.scales(run * kTileColumns / kRuns);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      Pair dots{to_floats(totals[row][0]), to_floats(totals[row][1])};
      if constexpr (kCoding.has_zero) {
        const Pair zeros = group.shifts();
        const F32 total = splat(-inputs[row].total);
        dots = {multiply_add(zeros.low, total, dots.low),
                multiply_add(zeros.high, total, dots.high)};
      }
      const F32 scale = splat(inputs[row].scale);
      Pair sum{multiply_add(dots.low, scales.low * scale, sums[row].low),
               multiply_add(dots.high, scales.high * scale, sums[row].high)};
      if constexpr (kCoding.has_min) {
        if (run == kRuns - 1) {
          const Pair mins = group.shifts();
          const F32 all = splat(inputs[row].sum);
          sum = {multiply_add(mins.low, all, sum.low), multiply_add(mins.high, all, sum.high)};
        }
      }
      sums[row].low = sum.low;
      sums[row].high = sum.high;
    }
  }
}

}  // namespace
}  // namespace keel::cpu
