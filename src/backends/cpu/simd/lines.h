#pragma once

#include "backends/cpu/simd/vector.h"

// The fp32 matrix product that Linear and Attention share.
namespace keel::cpu {
namespace {

// A Line in registers. Hot loops copy it by members: g++ copies a whole struct in 16-byte pieces,
// and a vector load of those stalls.
struct Pair {
  F32 low;
  F32 high;
};

inline Pair load_line(const Line<float>& line) {
  return {load(line.values), load(line.values + kLanes)};
}

inline Pair load_line(const Line<F16>& line) {
  return {widen(line.values), widen(line.values + kLanes)};
}

inline Pair load_line(const Line<BF16>& line) {
  const U32 words = load<U32>(line.values);
  return {reinterpret_cast<F32>(words << 16), reinterpret_cast<F32>(words & 0xffff0000U)};
}

inline void store_line(const Pair& pair, float* to) {
  store(pair.low, to);
  store(pair.high, to + kLanes);
}

// Twelve sums, a line and a factor fill the sixteen registers of AVX2.
inline constexpr int kFloatRows = 6;

// sums[row] += lines[i] * factors[row][i], for each i from `first` to `end` in order. Meanwhile it
// fetches as many lines from `ahead`.
template <int kRows, class T, class Ahead = std::nullptr_t>
[[gnu::always_inline]] inline void add_line_products(const Line<T>* lines, int first, int end,
                                                     const float* const* factors, Pair* sums,
                                                     Ahead ahead = nullptr) {
#pragma GCC unroll 2
  for (std::ptrdiff_t i = first; i < end; ++i) {
    if constexpr (std::is_pointer_v<Ahead>) __builtin_prefetch(ahead + i);
    const Pair line = load_line(lines[i]);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const F32 factor = splat(factors[row][i]);
      sums[row].low = multiply_add(line.low, factor, sums[row].low);
      sums[row].high = multiply_add(line.high, factor, sums[row].high);
    }
  }
}

// Calls body.operator()<count>(), for a count from 1 to kMax.
template <int kMax, class Body>
[[gnu::always_inline]] inline void with_constant(int count, const Body& body) {
  if (count == kMax) return body.template operator()<kMax>();
  if constexpr (kMax > 1) with_constant<kMax - 1>(count, body);
}

inline constexpr int kCacheLineBytes = 64;

// The address need not be valid.
inline void prefetch(const void* from, std::size_t offset, std::size_t bytes) {
#pragma GCC unroll 16
  for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(from) + offset + i);
  }
}

}  // namespace
}  // namespace keel::cpu
