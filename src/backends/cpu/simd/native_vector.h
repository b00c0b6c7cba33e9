#pragma once

#include "backends/cpu/simd/prelude.h"

// Vectors as the compiler's own types, which bring their operators with them.
namespace keel::cpu {
namespace {

using F32 = float __attribute__((vector_size(4 * KEEL_SIMD_LANES)));
using I32 = std::int32_t __attribute__((vector_size(4 * KEEL_SIMD_LANES)));
using U32 = std::uint32_t __attribute__((vector_size(4 * KEEL_SIMD_LANES)));

template <class Vector = F32>
inline Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

inline void store(F32 vector, float* to) { std::memcpy(to, &vector, sizeof vector); }

inline F32 load_part(const float* from, int count, float others) {
  F32 vector = others - F32{};
  for (int i = 0; i < count; ++i) vector[i] = from[i];
  return vector;
}

inline void store_part(F32 vector, float* to, int count) {
  for (int i = 0; i < count; ++i) to[i] = vector[i];
}

template <class To, class From>
inline To bits_as(From vector) {
  return reinterpret_cast<To>(vector);
}

inline F32 to_floats(I32 vector) { return __builtin_convertvector(vector, F32); }
inline F32 select(I32 mask, F32 yes, F32 no) { return mask ? yes : no; }

// Each lane gets the one before it, in rings of eight.
template <class Vector>
inline Vector rotate_eights(Vector v) {
  if constexpr (sizeof v == 64) {
    return __builtin_shufflevector(v, v, 7, 0, 1, 2, 3, 4, 5, 6, 15, 8, 9, 10, 11, 12, 13, 14);
  } else {
    return __builtin_shufflevector(v, v, 7, 0, 1, 2, 3, 4, 5, 6);
  }
}

// Combines the lanes in pairs, half a vector apart.
template <class Vector, class Combine>
inline auto fold_lanes(Vector v, const Combine& combine) {
  if constexpr (sizeof v == 64) {
    return fold_lanes(combine(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7),
                              __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)),
                      combine);
  } else {
    v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
    v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));
    return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6))[0];
  }
}

}  // namespace
}  // namespace keel::cpu
