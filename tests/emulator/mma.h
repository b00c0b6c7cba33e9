#pragma once

// The tile layer's tensor-core instructions, from their definitions.

#include <array>

#include "backends/gpu/tile/runs.h"

namespace keel::gpu {

inline std::uint32_t shared_address(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

template <class T>
std::array<float, 2> widen_pair(std::uint32_t pair) {
  return {to_float(T{static_cast<std::uint16_t>(pair)}),
          to_float(T{static_cast<std::uint16_t>(pair >> 16)})};
}

template <class T>
std::uint32_t round_pair(float low, float high) {
  return from_float<T>(low).bits | std::uint32_t{from_float<T>(high).bits} << 16;
}

template <class T>
std::uint32_t fma_pair(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  const auto x = widen_pair<T>(a);
  const auto y = widen_pair<T>(b);
  const auto z = widen_pair<T>(c);
  return round_pair<T>(std::fma(x[0], y[0], z[0]), std::fma(x[1], y[1], z[1]));
}

inline std::uint32_t both_as(std::uint32_t pair, bool high) {
  return (high ? pair >> 16 : pair & 0xffff) * 0x10001;
}

inline std::uint32_t add_bytes(std::uint32_t word, std::uint32_t sum) {
  for (; word != 0; word >>= 8) sum += word & 0xff;
  return sum;
}

inline std::uint32_t take_half(std::uint32_t word, bool high) {
  return high ? word >> 16 : word & 0xffff;
}

inline std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  std::uint32_t picked = 0;
  for (int i = 0; i < 4; ++i, picks >>= 4) {
    const std::uint32_t byte = ((picks & 4) == 0 ? low : high) >> picks % 4 * 8 & 0xff;
    picked |= ((picks & 8) == 0 ? byte : byte / 128 * 0xff) << 8 * i;
  }
  return picked;
}

inline std::uint32_t mask_and_set(std::uint32_t word, std::uint32_t mask, std::uint32_t bits) {
  return (word & mask) | bits;
}

inline std::uint32_t mask_and_flip(std::uint32_t word, std::uint32_t mask, std::uint32_t bits) {
  return (word & mask) ^ bits;
}

inline std::uint32_t shift_right(std::uint32_t low, std::uint32_t high, int bits) {
  return (std::uint64_t{high} << 32 | low) >> bits;
}

template <class T>
void mma(float (&c)[4], const Words4& a, std::uint32_t b0, std::uint32_t b1) {
  struct Held {
    std::array<float, 2> a[4];
    std::array<float, 2> b[2];
  };
  const Held* lanes = emulator::exchange(Held{{widen_pair<T>(a.at[0]), widen_pair<T>(a.at[1]),
                                               widen_pair<T>(a.at[2]), widen_pair<T>(a.at[3])},
                                              {widen_pair<T>(b0), widen_pair<T>(b1)}});
  const Held* row = lanes + lane_index() / 4 * 4;
  for (int i = 0; i < 4; ++i) {
    const Held* column = lanes + (lane_index() % 4 * 2 + i % 2) * 4;
    float sum = 0;
    for (int t = 0; t < 4; ++t) {
      for (int half = 0; half < 2; ++half) {
        const auto& left = row[t].a[half * 2 + i / 2];
        sum += left[0] * column[t].b[half][0] + left[1] * column[t].b[half][1];
      }
    }
    c[i] += sum;
  }
}

inline Run<std::uint32_t, 2> mma_halves(const Words4& a, std::uint32_t b0, std::uint32_t b1) {
  float c[4] = {};
  mma<F16>(c, a, b0, b1);
  return {{round_pair<F16>(c[0], c[1]), round_pair<F16>(c[2], c[3])}};
}

inline Words4 load_tiles(const void* row) {
  const Words4* rows = emulator::exchange(*static_cast<const Words4*>(row));
  Words4 tiles;
  for (int i = 0; i < 4; ++i) tiles.at[i] = rows[i * 8 + lane_index() / 4].at[lane_index() % 4];
  return tiles;
}

inline Words4 load_tiles_transposed(const void* row) {
  const Words4* rows = emulator::exchange(*static_cast<const Words4*>(row));
  const int column = lane_index() / 4;
  const auto value = [&](int index) {
    return rows[index].at[column / 2] >> column % 2 * 16 & 0xffff;
  };
  Words4 tiles;
  for (int i = 0; i < 4; ++i) {
    const int first = i * 8 + lane_index() % 4 * 2;
    tiles.at[i] = value(first) | value(first + 1) << 16;
  }
  return tiles;
}

inline void copy_async(void* to, const void* from, bool present = true) {
  emulator::start_copy(to, present ? from : nullptr);
}

using emulator::commit_copies;

template <int kPending>
void await_copies() {
  emulator::await_copies(kPending);
}

}  // namespace keel::gpu
