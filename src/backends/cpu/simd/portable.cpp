#define KEEL_SIMD_LANES 8
#include "backends/cpu/simd/all.h"

// The vector layer in the compiler's own vector types, which it maps to whatever the target has.
namespace keel::cpu {
namespace {

using I16 = std::int16_t __attribute__((vector_size(4 * kLanes)));
using U16 = std::uint16_t __attribute__((vector_size(4 * kLanes)));

inline F32 multiply_add(F32 a, F32 b, F32 c) {
#if defined(FP_FAST_FMAF)
  for (int i = 0; i < kLanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
#else
  return a * b + c;
#endif
}

inline F32 widen(const F16* values) {
  using Shorts = std::uint16_t __attribute__((vector_size(2 * kLanes)));
  const U32 bits = __builtin_convertvector(load<Shorts>(values), U32);
  const U32 magnitude = (bits & 0x7fff) << 13;
  // The product corrects the exponent, of subnormals too. Infinity and NaN get all of its bits.
  const F32 finite = reinterpret_cast<F32>(magnitude) * 0x1p112F;
  const U32 special = ((magnitude + (1U << 23)) >> 28) * 0x7f800000U;
  return reinterpret_cast<F32>(reinterpret_cast<U32>(finite) | special | (bits & 0x8000) << 16);
}

inline I32 widen(const std::int8_t* values) {
  using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(load<Bytes>(values), I32);
}

inline F32 widen(const E4M3* values) {
  F16 halves[kLanes];
  for (int i = 0; i < kLanes; ++i) halves[i] = values[i].as_half();
  return widen(halves);
}

inline F32 widen(const Line<BF16>& line, int first) {
  const U32 words = load<U32>(line.values);
  return reinterpret_cast<F32>(first == 0 ? words << 16 : words & 0xffff0000U);
}

inline F16 narrow_to_half(float value) { return from_float<F16>(value); }

inline void store_bytes(const I32 (&lanes)[kGroupVectors], std::int8_t* bytes) {
  for (int i = 0; i < kTileColumns; ++i) {
    bytes[i] = static_cast<std::int8_t>(lanes[i / kLanes][i % kLanes]);
  }
}

inline U32 splat_quad(const void* bytes) { return U32{} + load<std::uint32_t>(bytes); }

inline U32 look_up(std::uint64_t lower, std::uint64_t upper, U32 codes) {
  const auto table = std::bit_cast<std::array<std::uint8_t, 16>>(std::array{lower, upper});
  auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof codes>>(codes);
  for (std::uint8_t& byte : bytes) byte = table[byte];
  return load<U32>(bytes.data());
}

inline U32 add_byte_pairs(U32 words) { return (words & 0x00ff00ff) + (words >> 8 & 0x00ff00ff); }

inline I32 top_short(U32 words) { return bits_as<I32>(words) >> 16; }

inline U32 add_short_products(U32 sums, U32 a, U32 b) {
  return sums + bits_as<U32>(top_short(a << 16) * top_short(b << 16)) +
         bits_as<U32>(top_short(a) * top_short(b));
}

inline I16 even_bytes(U32 bytes) {
  return reinterpret_cast<I16>(reinterpret_cast<U16>(bytes) << 8) >> 8;
}

inline I16 odd_bytes(U32 bytes) { return reinterpret_cast<I16>(bytes) >> 8; }

// A lane is two 16-bit sums, which also hold one quad's products of whole bytes.
inline std::int32_t pair_starts(int first, int second) {
  return static_cast<std::int32_t>((first & 0xffffU) | static_cast<std::uint32_t>(second) << 16);
}

inline U32 add_nibble_products(U32 sums, U32 weights, U32 inputs) {
  const I16 products =
      even_bytes(weights) * even_bytes(inputs) + odd_bytes(weights) * odd_bytes(inputs);
  return reinterpret_cast<U32>(reinterpret_cast<U16>(sums) + reinterpret_cast<U16>(products));
}

inline I32 nibble_total(U32 sums) {
  return (reinterpret_cast<I32>(sums << 16) >> 16) + (reinterpret_cast<I32>(sums) >> 16);
}

inline U32 byte_weights(U32 codes) { return codes; }
inline I32 byte_start(U32) { return I32{}; }

inline I32 add_byte_products(I32 sums, U32 weights, U32 inputs) {
  return sums + nibble_total(add_nibble_products(U32{}, weights, inputs));
}

}  // namespace

constinit const Routines kPortableRoutines = kRoutines;

}  // namespace keel::cpu
