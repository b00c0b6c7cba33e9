#pragma once

#include "backends/cpu/simd/lines.h"

// An EXL3 panel times a block of rows. A lane follows one stream, so a Pair is a column of the rows
// of kLanes streams. The arithmetic for a row is the same however many there are.
namespace keel::cpu {
namespace {

inline constexpr int kStreamVectors = kTrellisStreams / kLanes;

using States = U32[kStreamValues];

// Calls use(value, states) for each of the streams' values.
template <int kBits, class Use>
[[gnu::always_inline]] inline void for_states(const std::uint32_t* tile, const Use& use) {
  U32 before = rotate_eights(load<U32>(tile + (kBits - 1) * kTrellisStreams));
#pragma GCC unroll 8
  for (int word = 0; word < kBits; ++word) {
    const U32 own = load<U32>(tile + word * kTrellisStreams);
    // Any 16 bits that begin in the word before lie in this.
    const U32 across = (before << 16) + (own >> 16);
    const int next_word_value = 32 * (word + 1) / kBits;
#pragma GCC unroll 32
    for (int value = 32 * word / kBits; value < next_word_value; ++value) {
      const int end = (value + 1) * kBits - 32 * word;
      use(value, (end >= 16 ? own >> (32 - end) : across >> (16 - end)) & 0xffffU);
    }
    before = own;
  }
}

[[gnu::always_inline]] inline void prefetch_tiles(const std::uint32_t* tile, int bits) {
  prefetch<Cache::second>(tile, 4096, 4 * bits * kTrellisStreams);
}

inline void read_states(const std::uint32_t* tile, int bits, States& states) {
  prefetch_tiles(tile, bits);
  with_constant<8>(bits, [&]<int kBits> {
    for_states<kBits>(tile, [&](int value, U32 own) { states[value] = own; });
  });
}

inline U32 sum_of_bytes(U32 words) {
  return add_short_products(U32{}, add_byte_pairs(words), U32{} + 0x00010001U);
}

// Which of a stream's values has this column of its upper row. The lower row's is four further on.
constexpr int value_in(int column) { return column % 8 / 2 * 8 + column / 8 * 2 + column % 2; }

// The sums of a panel with each row.
class PanelSums {
 public:
  explicit PanelSums(int rows) : rows_(rows) {
    for (auto& sums : sums_) std::fill_n(sums, rows, Pair{});
  }

  // By row, for one vector of streams.
  Pair* of(int vector) { return sums_[vector]; }

  void write(float* outputs, int stride) const {
    for (int row = 0; row < rows_; ++row, outputs += stride) {
      for (int vector = 0; vector < kStreamVectors; ++vector) {
        float lanes[2][kLanes];
        store(sums_[vector][row].low, lanes[0]);
        store(sums_[vector][row].high, lanes[1]);
        for (int i = 0; i < 2 * kLanes; i += 8) {
          std::copy_n(&lanes[i / kLanes][i % kLanes], 8,
                      outputs + trellis_row(vector * kLanes + i % kLanes, i / kLanes * 4));
        }
      }
    }
  }

 private:
  alignas(kCacheLineBytes) Pair sums_[kStreamVectors][ops::Trellis::kMostRowsAtOnce];
  int rows_;
};

}  // namespace
}  // namespace keel::cpu
