#pragma once

#include "backends/cpu/simd/vector.h"

// Products with keys that have been gathered into rows of floats.
namespace keel::cpu {
namespace {

inline F32 widen_lanes(const float* values) { return load(values); }
inline F32 widen_lanes(const F16* values) { return widen(values); }

inline F32 widen_lanes(const BF16* values) {
  std::uint32_t words[kLanes];
  for (int i = 0; i < kLanes; ++i) words[i] = std::uint32_t{values[i].bits} << 16;
  return load(words);
}

inline void widen_key(const ops::KeyFormat& format, const std::byte* key, float* values) {
  for (int i = 0; i < format.coded; i += kLanes) {
    const float scale = format.scale_of(key, i) * E4M3::kHalfRatio;
    store(widen(reinterpret_cast<const E4M3*>(key) + i) * scale, values + i);
  }
  visit(format.dtype, [&]<class T>(T) {
    const auto* plain = reinterpret_cast<const T*>(key + format.coded);
    int i = format.coded;
    for (; i + kLanes <= format.size; i += kLanes, plain += kLanes)
      store(widen_lanes(plain), values + i);
    for (; i < format.size; ++i) values[i] = to_float(*plain++);
  });
}

inline void score_keys(const float* query, const float* keys, int count, int size, float* scores) {
  constexpr int kTogether = 8;
  for (int first = 0; first < count; first += kTogether, keys += kTogether * size) {
    F32 sums[kTogether] = {};
    for (int i = 0; i < size; i += kLanes) {
      const F32 own = load_first(query + i, size - i);
#pragma GCC unroll 8
      for (int key = 0; key < kTogether; ++key)
        sums[key] = multiply_add(own, load_first(keys + key * size + i, size - i), sums[key]);
    }
#pragma GCC unroll 8
    for (int key = 0; key < kTogether; ++key) scores[first + key] = sum_of_lanes(sums[key]);
  }
}

inline void add_keys(const float* weights, const float* keys, int count, int size, float* sums) {
  for (int i = 0; i < size; i += kLanes) {
    F32 sum = load_first(sums + i, size - i);
    for (int key = 0; key < count; ++key)
      sum = multiply_add(splat(weights[key]), load_first(keys + key * size + i, size - i), sum);
    store_first(sum, sums + i, size - i);
  }
}

}  // namespace
}  // namespace keel::cpu
