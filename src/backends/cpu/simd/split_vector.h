#pragma once

#include "backends/cpu/simd/prelude.h"

// Tells vector.h to do without native_vector.h, for all of which this file has a counterpart.
#define KEEL_SIMD_SPLIT

// Vectors of eight lanes for a processor whose registers hold four. The compiler's own types of
// that width would do, but g++ keeps them on the stack and moves them lane by lane.
namespace keel::cpu {
namespace {

template <class T>
struct Split {
  using Register [[gnu::vector_size(16)]] = T;

  Register low;
  Register high;

  Split() = default;
  Split(Register first, Register second) : low(first), high(second) {}
  // Implicit, since the compiler's operators also take a scalar for a vector.
  Split(std::convertible_to<T> auto x) : low(static_cast<T>(x) - Register{}), high(low) {}

  friend Split operator-(Split a) { return {-a.low, -a.high}; }
  friend Split operator+(Split a, Split b) { return {a.low + b.low, a.high + b.high}; }
  friend Split operator-(Split a, Split b) { return {a.low - b.low, a.high - b.high}; }
  friend Split operator*(Split a, Split b) { return {a.low * b.low, a.high * b.high}; }
  friend Split operator/(Split a, Split b) { return {a.low / b.low, a.high / b.high}; }
  friend Split operator&(Split a, Split b) { return {a.low & b.low, a.high & b.high}; }
  friend Split operator^(Split a, Split b) { return {a.low ^ b.low, a.high ^ b.high}; }
  friend Split operator<<(Split a, int bits) { return {a.low << bits, a.high << bits}; }
  friend Split operator>>(Split a, int bits) { return {a.low >> bits, a.high >> bits}; }
  void operator+=(Split other) { *this = *this + other; }
  void operator*=(Split other) { *this = *this * other; }

  using Mask = Split<std::int32_t>;
  friend Mask operator<(Split a, Split b) { return {a.low < b.low, a.high < b.high}; }
  friend Mask operator>(Split a, Split b) { return {a.low > b.low, a.high > b.high}; }
  friend Mask operator>=(Split a, Split b) { return {a.low >= b.low, a.high >= b.high}; }
};

using F32 = Split<float>;
using I32 = Split<std::int32_t>;
using U32 = Split<std::uint32_t>;

template <class Vector = F32>
inline Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector.low, from, sizeof vector.low);
  std::memcpy(&vector.high, static_cast<const std::byte*>(from) + sizeof vector.low,
              sizeof vector.high);
  return vector;
}

inline void store(F32 vector, float* to) {
  std::memcpy(to, &vector.low, sizeof vector.low);
  std::memcpy(to + 4, &vector.high, sizeof vector.high);
}

inline F32 load_part(const float* from, int count, float others) {
  float values[8];
  for (int i = 0; i < 8; ++i) values[i] = i < count ? from[i] : others;
  return load(values);
}

inline void store_part(F32 vector, float* to, int count) {
  float values[8];
  store(vector, values);
  for (int i = 0; i < count; ++i) to[i] = values[i];
}

template <class To, class T>
inline To bits_as(Split<T> vector) {
  using Register = typename To::Register;
  return {reinterpret_cast<Register>(vector.low), reinterpret_cast<Register>(vector.high)};
}

inline F32 to_floats(I32 vector) {
  return {__builtin_convertvector(vector.low, F32::Register),
          __builtin_convertvector(vector.high, F32::Register)};
}

template <class T>
inline Split<T> select(I32 mask, Split<T> yes, Split<T> no) {
  return {mask.low ? yes.low : no.low, mask.high ? yes.high : no.high};
}

template <class T>
inline Split<T> max(Split<T> a, Split<T> b) {
  return select(a > b, a, b);
}

inline U32 rotate_eights(U32 v) {
  return {__builtin_shufflevector(v.low, v.high, 7, 0, 1, 2),
          __builtin_shufflevector(v.low, v.high, 3, 4, 5, 6)};
}

// Forced, since `combine` has a later target than this, and can be inlined only in its own.
template <class T, class Combine>
[[gnu::always_inline]] inline T fold_lanes(Split<T> vector, const Combine& combine) {
  auto v = combine(vector.low, vector.high);
  v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
  return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2))[0];
}

}  // namespace
}  // namespace keel::cpu
