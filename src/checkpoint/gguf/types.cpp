#include "checkpoint/gguf/types.h"

#include <array>

#include "base/error.h"
#include "tensor/block.h"

namespace keel::gguf {
namespace {

using enum WeightFormat;

F16 half_at(const std::uint8_t* bytes) {
  return {static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8)};
}

// Byte i holds codes i and i + count.
void split_nibbles(const std::uint8_t* bytes, int count, std::uint8_t* codes) {
  move_bits(bytes, 0, 4, codes, 0, count);
  move_bits(bytes, 4, 4, codes + count, 0, count);
}

// A word of fifth bits, and then the nibbles.
void store_five_bits(F16 scale, F16 min, const std::uint8_t* bits, std::byte* into) {
  Block<int5_min> block{.scale = scale, .min = min};
  split_nibbles(bits + 4, 16, block.codes.data());
  for (int i = 0; i < 4; ++i) {
    // Byte k keeps bit k alone, which the sum carries to its top.
    const std::uint64_t tops = (bits[i] * kEveryByte & 0x8040201008040201) + 0x7f * kEveryByte;
    move_bits(reinterpret_cast<const std::uint8_t*>(&tops), 7, 1, &block.codes[8 * i], 4, 8);
  }
  block.store(into);
}

void translate_q5_0(const std::uint8_t* from, std::byte* into) {
  const F16 scale = half_at(from);
  store_five_bits(scale, from_float<F16>(-16 * to_float(scale)), from + 2, into);
}

void translate_q5_1(const std::uint8_t* from, std::byte* into) {
  store_five_bits(half_at(from), half_at(from + 2), from + 4, into);
}

// Q4_K and Q5_K. Twelve bytes hold eight steps and eight min steps of six bits: the first four of
// each in a byte, and the others in a nibble and the top of those bytes.
template <WeightFormat kFormat>
void translate_k(const std::uint8_t* from, std::byte* into) {
  constexpr bool kFiveBits = kFormat == int5_k;
  const std::uint8_t* steps = from + 4;
  const std::uint8_t* fifth_bits = from + 16;
  const std::uint8_t* nibbles = fifth_bits + (kFiveBits ? 32 : 0);
  for (int half = 0; half < 2; ++half, nibbles += 64) {
    Block<kFormat> block{.scale = half_at(from), .min = half_at(from + 2)};
    block.min.bits ^= 0x8000;  // GGUF subtracts it
    for (int i = 0; i < 4; ++i) {
      const auto six_bits = [&](int own, int nibble) {
        return static_cast<std::int8_t>(half == 0 ? own & 63 : nibble | own >> 6 << 4);
      };
      block.steps[i] = six_bits(steps[i], steps[8 + i] & 15);
      block.min_steps[i] = six_bits(steps[4 + i], steps[8 + i] >> 4);
    }
    split_nibbles(nibbles, 32, &block.codes[0]);
    split_nibbles(nibbles + 32, 32, &block.codes[64]);
    for (int group = 0; group < 4 && kFiveBits; ++group) {
      move_bits(fifth_bits, 4 * half + group, 1, &block.codes[group * kQuantGroup], 4, kQuantGroup);
    }
    block.store(into + half * block.kBytes);
  }
}

// 128 bytes of nibbles, 64 of the higher two bits, 16 steps and the scale.
void translate_q6_k(const std::uint8_t* from, std::byte* into) {
  for (int half = 0; half < 2; ++half) {
    Block<int6_k> block{.scale = half_at(from + 208)};
    std::memcpy(block.steps.data(), from + 192 + 8 * half, block.steps.size());
    split_nibbles(from + 64 * half, 64, block.codes.data());
    const std::uint8_t* high = from + 128 + 32 * half;
    for (int group = 0; group < 4; ++group) {
      move_bits(high, 2 * group, 2, &block.codes[group * kQuantGroup], 4, kQuantGroup);
    }
    block.store(into + half * block.kBytes);
  }
}

// The scale, the higher two bits of eight steps, their nibbles, and the codes. Steps are 32 too
// high.
void translate_iq4_xs(const std::uint8_t* from, std::byte* into) {
  for (int half = 0; half < 2; ++half) {
    Block<iq4_k> block{.scale = half_at(from)};
    for (int i = 0; i < 4; ++i) {
      const int low = from[4 + 2 * half + i / 2] >> i % 2 * 4 & 15;
      block.steps[i] = static_cast<std::int8_t>((low | (from[2 + half] >> 2 * i & 3) << 4) - 32);
      split_nibbles(from + 8 + 16 * (4 * half + i), 16, &block.codes[i * kQuantGroup]);
    }
    block.store(into + half * block.kBytes);
  }
}

constexpr TensorType kTypes[] = {
    {"F32", f32, 1, 4},
    {"F16", f16, 1, 2},
    {"BF16", bf16, 1, 2},
    {"Q8_0", int8, 32, 34},
    {"Q4_0", int4, 32, 18},
    {"Q4_1", int4_min, 32, 20},
    {"Q5_0", int5_min, 32, 22, translate_q5_0},
    {"Q5_1", int5_min, 32, 24, translate_q5_1},
    {"Q4_K", int4_k, 256, 144, translate_k<int4_k>},
    {"Q5_K", int5_k, 256, 176, translate_k<int5_k>},
    {"Q6_K", int6_k, 256, 210, translate_q6_k},
    {"IQ4_NL", iq4, 32, 18},
    {"IQ4_XS", iq4_k, 256, 136, translate_iq4_xs},
    {"MXFP4", mxfp4, 32, 17},
};

}  // namespace

std::string type_name(std::uint32_t number) {
  static constexpr std::array<std::string_view, 40> kNames{
      "F32",     "F16",    "Q4_0",    "Q4_1",  "",       "",      "Q5_0",  "Q5_1",
      "Q8_0",    "Q8_1",   "Q2_K",    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K",  "Q8_K",
      "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS",
      "I8",      "I16",    "I32",     "I64",   "F64",    "IQ1_M", "BF16",  "",
      "",        "",       "TQ1_0",   "TQ2_0", "",       "",      "",      "MXFP4"};
  const bool known = number < kNames.size() && !kNames[number].empty();
  return known ? std::string(kNames[number]) : fmt::format("number {}", number);
}

const TensorType& type_named(std::string_view name, std::string_view label) {
  for (const TensorType& type : kTypes) {
    if (type.name == name) return type;
  }
  std::string known;
  for (const TensorType& type : kTypes)
    known += fmt::format("{}{}", known.empty() ? "" : ", ", type.name);
  fail("{} has type {}, but only these are supported: {}", label, name, known);
}

}  // namespace keel::gguf
