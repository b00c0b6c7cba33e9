#pragma once

#include <array>
#include <cstring>

#include "tensor/coding.h"

namespace keel {

inline constexpr std::uint64_t kEveryByte = 0x0101010101010101;

// Adds `bits` bits of each of `count` bytes, from bit `from` up, to as many others at bit `to`. It
// takes eight at a time, since the vectorizer gives up on such short runs.
inline void move_bits(const std::uint8_t* source, int from, int bits, std::uint8_t* target, int to,
                      int count) {
  for (int i = 0; i < count; i += 8) {
    std::uint64_t taken = 0;
    std::uint64_t held = 0;
    std::memcpy(&taken, source + i, sizeof taken);
    std::memcpy(&held, target + i, sizeof held);
    held |= (taken >> from & kEveryByte * ((1 << bits) - 1)) << to;
    std::memcpy(target + i, &held, sizeof held);
  }
}

// One block of a quantized row on the host, with its fields spread out and a byte for each code.
template <WeightFormat kFormat>
struct Block {
  static constexpr Coding kCoding = coding_of(kFormat);
  static constexpr int kColumns = kCoding.columns;
  static constexpr int kBytes = kCoding.bytes();
  using Scale = ScaleOf<kCoding.scale>;

  Scale scale{};
  F16 min{};
  std::int8_t zero = 0;
  std::array<std::int8_t, kCoding.steps> steps{};
  std::array<std::int8_t, kCoding.min_steps()> min_steps{};
  std::array<std::uint8_t, kColumns> codes{};

  static Block load(const std::byte* from) {
    Block block;
    for_fields(block,
               [&](void* field, int at, int bytes) { std::memcpy(field, from + at, bytes); });
    for (int group = 0; group < kCoding.groups(); ++group) {
      spread(reinterpret_cast<const std::uint8_t*>(from) + kCoding.codes_at(group),
             &block.codes[group * kQuantGroup]);
    }
    return block;
  }

  void store(std::byte* into) const {
    for_fields(*this,
               [&](const void* field, int at, int bytes) { std::memcpy(into + at, field, bytes); });
    for (int group = 0; group < kCoding.groups(); ++group) {
      gather(&codes[group * kQuantGroup],
             reinterpret_cast<std::uint8_t*>(into) + kCoding.codes_at(group));
    }
  }

  // Each value is rounded once at most.
  void decode(float* __restrict values) const {
    constexpr int kRun = kCoding.step_columns();
    for (int run = 0; run < kColumns / kRun; ++run) {
      float factor = to_float(scale);
      float offset = to_float(min);
      if constexpr (kCoding.steps > 0) factor *= steps[run];
      if constexpr (kCoding.min_steps() > 0) offset *= min_steps[run];
      for (int i = run * kRun; i < (run + 1) * kRun; ++i) {
        values[i] = factor * number(i);
        if constexpr (kCoding.has_min) values[i] += offset;
      }
    }
  }

  // With the zero taken off.
  float number(int i) const {
    if constexpr (kCoding.numbers == Numbers::e4m3) {
      return to_float(E4M3{codes[i]});
    } else {
      return static_cast<float>(number_of(kCoding, codes[i]) - zero);
    }
  }

 private:
  static constexpr int kHalf = kQuantGroup / 2;
  static constexpr int kHighBits = kCoding.bits - 4;

  template <class Self, class Body>
  static void for_fields(Self& block, const Body& body) {
    body(&block.scale, 0, sizeof(Scale));
    if constexpr (kCoding.has_min) body(&block.min, kCoding.min_at(), sizeof(F16));
    if constexpr (kCoding.has_zero) body(&block.zero, kCoding.zero_at(), 1);
    if constexpr (kCoding.steps > 0) body(block.steps.data(), kCoding.steps_at(), kCoding.steps);
    if constexpr (kCoding.min_steps() > 0) {
      body(block.min_steps.data(), kCoding.min_steps_at(), kCoding.steps);
    }
  }

  static void spread(const std::uint8_t* __restrict bytes, std::uint8_t* __restrict group) {
    if constexpr (kCoding.bits == 8) {
      std::memcpy(group, bytes, kQuantGroup);
    } else {
      move_bits(bytes, 0, 4, group, 0, kHalf);
      move_bits(bytes, 4, 4, group + kHalf, 0, kHalf);
      for (int i = 0; i < kQuantGroup && kHighBits > 0; ++i) {
        const int high = bytes[kCoding.high_byte(i)] >> kCoding.high_shift(i);
        group[i] |= (high & ((1 << kHighBits) - 1)) << 4;
      }
    }
  }

  static void gather(const std::uint8_t* __restrict group, std::uint8_t* __restrict bytes) {
    if constexpr (kCoding.bits == 8) {
      std::memcpy(bytes, group, kQuantGroup);
    } else {
      std::memset(bytes, 0, kHalf);
      move_bits(group, 0, 4, bytes, 0, kHalf);
      move_bits(group + kHalf, 0, 4, bytes, 4, kHalf);
      if constexpr (kHighBits > 0) {
        std::uint32_t words[kHighBits] = {};
        for (int i = 0; i < kQuantGroup; i += 4) {
          std::uint32_t quad = 0;
          std::memcpy(&quad, group + i, sizeof quad);
          words[(kCoding.high_byte(i) - kHalf) / 4] |= (quad >> 4 & 0x03030303U)
                                                       << kCoding.high_shift(i);
        }
        std::memcpy(bytes + kHalf, words, sizeof words);
      }
    }
  }
};

}  // namespace keel
