#pragma once

#include "backends/cpu/simd/vector.h"

// The integer dot products of x86 without VNNI, which pass through 16-bit sums.
namespace keel::cpu {
namespace {

using U16 = std::uint16_t __attribute__((vector_size(4 * kLanes)));

// The instruction set's source file defines these. The first two add neighbouring products of
// bytes. vpmaddubsw wants one side unsigned, so the second moves the weight's sign to the input.
inline U16 multiply_unsigned(U32 weights, U32 inputs);
inline U16 multiply_signed(U32 weights, U32 inputs);
inline I32 add_neighbours(U16 shorts);

// Hides a sum from the compiler, which would otherwise regroup a chain of integer additions into
// a tree and spill its terms.
template <class Vector>
inline Vector settled(Vector sums) {
  asm("" : "+v"(sums));
  return sums;
}

inline U32 byte_weights(U32 codes) { return codes; }
inline I32 byte_start(U32) { return I32{}; }

inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  const U32 products = bits_as<U32>(add_neighbours(multiply_signed(weights, inputs)));
  return settled(bits_as<I32>(bits_as<U32>(sums) + products));
}

// A lane is two 16-bit sums, of 16 products each.
inline std::int32_t pair_starts(int first, int second) {
  return static_cast<std::int32_t>((first & 0xffffU) | static_cast<std::uint32_t>(second) << 16);
}

inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  return settled(bits_as<U32>(bits_as<U16>(sums) + multiply_unsigned(weights, inputs)));
}

inline I32 nibble_total(U32 sums) { return add_neighbours(bits_as<U16>(sums)); }

}  // namespace
}  // namespace keel::cpu
