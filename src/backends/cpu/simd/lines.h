#pragma once

#include "backends/cpu/simd/vector.h"

// The fp32 matrix product that Linear and Attention share.
namespace keel::cpu {
namespace {

// Two vectors of outputs. Hot loops copy it by members: g++ copies a whole struct in 16-byte
// pieces, and a vector load of those stalls.
struct Pair {
  F32 low;
  F32 high;
};

inline constexpr int kPairValues = 2 * kLanes;
inline constexpr int kPairLines = kPairValues / kLineValues;

// Where a Pair's halves come from: one run of lines or tiles if a line fills a Pair, or else two.
// If there is no second, the first stands in for it, and its results are dropped.
template <class T>
struct Halves {
  const T* low;
  const T* high;

  const T& operator[](int half) const { return half == 0 || kPairLines == 1 ? *low : *high; }
  Halves operator+(std::ptrdiff_t count) const { return {low + count, high + count}; }
};

// A half's first value within its line.
constexpr int first_lane(int half) { return half * kLanes % kLineValues; }

inline F32 widen(const Line<float>& line, int first) { return load(line.values + first); }
inline F32 widen(const Line<F16>& line, int first) { return widen(line.values + first); }
inline F32 widen(const Line<std::int8_t>& line, int first) {
  return to_floats(widen(line.values + first));
}

inline F32 widen(const Line<E8M0>& line, int first) {
  const I32 bytes = widen(reinterpret_cast<const std::int8_t*>(line.values + first)) & 0xff;
  return bits_as<F32>(max(bytes - 1, I32{}) << 23);
}

// As E4M3::as_half() leaves them.
inline F32 widen(const Line<E4M3>& line, int first) { return widen(line.values + first); }

template <class T>
inline Pair load_lines(Halves<Line<T>> lines) {
  return {widen(lines[0], first_lane(0)), widen(lines[1], first_lane(1))};
}

// `count` values have room, which is a line at least.
inline void store_lines(const Pair& pair, float* to, int count) {
  store(pair.low, to);
  if (kPairLines == 1 || count > kLanes) store(pair.high, to + kLanes);
}

inline constexpr int kCacheLineBytes = 64;

// __builtin_prefetch's localities. Misses of the first level hold up a core's loads once there are
// a few, so a stream from memory goes to the second.
enum class Cache { second = 2, first = 3 };

// The address need not be valid. Unless it is inlined early, g++ drops it for having no effect.
template <Cache kInto>
[[gnu::always_inline]] inline void prefetch(const void* from, std::size_t offset,
                                            std::size_t bytes) {
#pragma GCC unroll 16
  for (std::size_t i = 0; i < bytes; i += kCacheLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(from) + offset + i, 0,
                       static_cast<int>(kInto));
  }
}

// Twelve sums, a line and a factor fill the sixteen registers of AVX2.
inline constexpr int kFloatRows = 6;

// The last two steps are even, since a step of one or two rows would wait on its own sums.
constexpr int float_rows_in_step(int left) {
  return left <= kFloatRows ? left : std::min(kFloatRows, (left + 1) / 2);
}

template <int kRows>
[[gnu::always_inline]] inline void add_products(const Pair& line, const float* const* factors,
                                                std::ptrdiff_t i, Pair* sums) {
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const F32 factor = splat(factors[row][i]);
    sums[row].low = multiply_add(line.low, factor, sums[row].low);
    sums[row].high = multiply_add(line.high, factor, sums[row].high);
  }
}

// sums[row] += lines[i] * factors[row][i], for each i from `first` to `end` in order. Meanwhile it
// fetches as many lines from `ahead`.
template <int kRows, class T, class Ahead = std::nullptr_t>
[[gnu::always_inline]] inline void add_line_products(Halves<Line<T>> lines, int first, int end,
                                                     const float* const* factors, Pair* sums,
                                                     Ahead ahead = nullptr) {
#pragma GCC unroll 2
  for (std::ptrdiff_t i = first; i < end; ++i) {
    if constexpr (!std::is_null_pointer_v<Ahead>) {
      prefetch<Cache::second>(ahead.low + i, 0, 1);
      if constexpr (kPairLines > 1) prefetch<Cache::second>(ahead.high + i, 0, 1);
    }
    add_products<kRows>(load_lines(lines + i), factors, i, sums);
  }
}

// Calls body.operator()<count>(), for a count from 1 to kMax.
template <int kMax, class Body>
[[gnu::always_inline]] inline void with_constant(int count, const Body& body) {
  if (count == kMax) return body.template operator()<kMax>();
  if constexpr (kMax > 1) with_constant<kMax - 1>(count, body);
}

}  // namespace
}  // namespace keel::cpu
