#pragma once

#include "backends/cpu/simd/lines.h"

namespace keel::cpu {
namespace {

inline void scale_to_length(float* values, int count, float length) {
  F32 squares{};
  for (int i = 0; i < count; i += kLanes) {
    const F32 some = load_first(values + i, count - i);
    squares = multiply_add(some, some, squares);
  }
  const float scale = length / std::sqrt(sum_of_lanes(squares) + ops::DeltaRule::kLengthEpsilon);
  for (int i = 0; i < count; i += kLanes) {
    store_first(load_first(values + i, count - i) * scale, values + i, count - i);
  }
}

inline void convolve(const ops::DeltaRule::Spec& spec, const float* taps, const float* inputs,
                     int stride, float* output) {
  const int channels = spec.head_channels();
  for (int i = 0; i < channels; i += kLanes) {
    const int left = channels - i;
    F32 sums{};
    for (int at = i; at < spec.taps * stride; at += stride) {
      sums = multiply_add(load_first(taps + at, left), load_first(inputs + at, left), sums);
    }
    store_first(sums, output + i, left);
  }
  // Apart from the sums, so that many of these long chains run at once.
  for (int i = 0; i < channels; i += kLanes) {
    const F32 sums = load_first(output + i, channels - i);
    store_first(times_sigmoid(sums, sums), output + i, channels - i);
  }
  scale_to_length(output, spec.key_size, 1 / std::sqrt(static_cast<float>(spec.key_size)));
  scale_to_length(output + spec.key_size, spec.key_size, 1);
}

[[gnu::always_inline]] inline Pair load_pair(const float* from, int count) {
  return {load_first(from, count), load_first(from + kLanes, count - kLanes)};
}

[[gnu::always_inline]] inline void store_pair(const Pair& pair, float* to, int count) {
  store_first(pair.low, to, count);
  store_first(pair.high, to + kLanes, count - kLanes);
}

[[gnu::always_inline]] inline void add_product(const Pair& pair, float factor, Pair& sums) {
  sums.low = multiply_add(pair.low, splat(factor), sums.low);
  sums.high = multiply_add(pair.high, splat(factor), sums.high);
}

// One pass for each row writes the strip, reads it for the row's query, and recalls from it for the
// next row's key. Only the first row needs a pass for that alone, which sums in the same order.
[[gnu::always_inline]] inline void advance_strip(std::span<const DeltaRow> rows, int keys,
                                                 int first_value, int width, const float* from,
                                                 float* to) {
  Pair recalled{};
  for (std::ptrdiff_t i = 0; i < keys; ++i) {
    add_product(load_pair(from + i * width, width), rows.front().key[i], recalled);
  }
  for (const DeltaRow& row : rows) {
    const F32 decay = splat(row.decay);
    const Pair value = load_pair(row.value + first_value, width);
    const Pair written{(value.low - decay * recalled.low) * row.strength,
                       (value.high - decay * recalled.high) * row.strength};
    const float* query = row.query;
    const float* key = row.key;
    const float* next_key = &row == &rows.back() ? key : (&row + 1)->key;
    Pair read{};
    recalled = Pair{};
#pragma GCC unroll 2
    for (std::ptrdiff_t i = 0; i < keys; ++i) {
      prefetch<Cache::first>(from + i * width, sizeof(float) * keys * width,
                             sizeof(Pair));  // the next strip
      Pair cells = load_pair(from + i * width, width);
      cells.low *= decay;
      cells.high *= decay;
      add_product(written, key[i], cells);
      store_pair(cells, to + i * width, width);
      add_product(cells, query[i], read);
      add_product(cells, next_key[i], recalled);
    }
    store_pair(read, row.value + first_value, width);
    from = to;
  }
}

// A state lies in strips of a Pair of values for every key, and the last may be narrower. Strips do
// not depend on each other, so each takes all the rows while it is in the nearest cache.
inline void advance_state(const ops::DeltaRule::Spec& spec, std::span<const DeltaRow> rows,
                          const float* from, float* to) {
  const int keys = spec.key_size;
  int first = 0;
  for (; first + kPairValues <= spec.value_size; first += kPairValues) {
    advance_strip(rows, keys, first, kPairValues, from + first * keys, to + first * keys);
  }
  if (first == spec.value_size) return;
  advance_strip(rows, keys, first, spec.value_size - first, from + first * keys, to + first * keys);
}

inline void multiply_by_sigmoid(const float* gates, int count, float* values) {
  for (int i = 0; i < count; i += kLanes) {
    store_first(times_sigmoid(load_first(values + i, count - i), load_first(gates + i, count - i)),
                values + i, count - i);
  }
}

inline void multiply_by_silu(const float* gates, int count, float* values) {
  for (int i = 0; i < count; i += kLanes) {
    const F32 gate = load_first(gates + i, count - i);
    store_first(load_first(values + i, count - i) * times_sigmoid(gate, gate), values + i,
                count - i);
  }
}

}  // namespace
}  // namespace keel::cpu
