#pragma once

#include "backends/cpu/simd/avx512.h"

namespace keel::cpu {
namespace {

inline std::int32_t pair_starts(int first, int second) { return first + second; }

// g++ 12 would copy the sums to another register and back around each intrinsic.
inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
  return sums;
}

inline I32 nibble_total(U32 sums) { return reinterpret_cast<I32>(sums); }

inline U32 add_short_products(U32 sums, U32 a, U32 b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// vpdpbusd wants unsigned weights, so they get a zero point of 128, which is 16 times int4's.
inline U32 byte_weights(U32 codes) { return codes ^ 0x80808080U; }
inline I32 byte_start(U32 nibble_starts) { return nibble_total(nibble_starts << 4); }

inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  return nibble_total(add_nibble_products(reinterpret_cast<U32>(sums), weights, inputs));
}

}  // namespace
}  // namespace keel::cpu
