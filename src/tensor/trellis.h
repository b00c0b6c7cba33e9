#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "tensor/half.h"

// EXL3. A weight is diag(output_scales) * H * W * H * diag(input_scales), where H is a Hadamard
// rotation of each block of 128, and W has no codes as such: each of its values is a hash of 16
// bits of a stream, which moves on by a few bits from one value to the next.
//
// Every backend reads one layout. A panel of 32 rows is a run of tiles of 16 columns. A tile is 16
// streams of 32 values: stream s has rows s % 8 and s % 8 + 8 of the panel's half s / 8. It holds
// the first word of every stream, then the second, and so on. A stream is read from the top of each
// word, and goes on from the stream before it; the eight of a half make a ring.
namespace keel {

enum class Codebook { plain, mcg, mul1 };

std::string_view name_of(Codebook codebook);

inline constexpr int kTrellisBlock = 128;
inline constexpr int kTrellisPanelRows = 32;
inline constexpr int kTrellisBandPanels = kTrellisBlock / kTrellisPanelRows;
inline constexpr int kTrellisTileColumns = 16;
inline constexpr int kTrellisStreams = 16;
inline constexpr int kStreamValues = 32;

struct TrellisShape {
  int rows = 0;  // these two are whole blocks
  int columns = 0;
  int bits = 0;  // from 1 to 8, which is also the words in a stream
  Codebook codebook = Codebook::plain;

  KEEL_HOST_DEVICE int tiles_across() const { return columns / kTrellisTileColumns; }
  KEEL_HOST_DEVICE int tile_words() const { return kTrellisStreams * bits; }
  KEEL_HOST_DEVICE std::size_t panel_words() const {
    return std::size_t{1} * tiles_across() * tile_words();
  }
  // A band is a block of rows.
  std::size_t band_bytes() const { return 4 * panel_words() * kTrellisBandPanels; }
  KEEL_HOST_DEVICE std::size_t words() const { return panel_words() * (rows / kTrellisPanelRows); }

  bool operator==(const TrellisShape&) const = default;
};

// Where a stream's value lies in its tile.
KEEL_HOST_DEVICE constexpr int trellis_row(int stream, int value) {
  return stream / 8 * 16 + stream % 8 + value / 4 % 2 * 8;
}

KEEL_HOST_DEVICE constexpr int trellis_column(int value) {
  return value / 8 * 2 + value % 2 + value / 2 % 2 * 8;
}

// The 16 bits that end with the value's own.
KEEL_HOST_DEVICE inline std::uint32_t trellis_state(const std::uint32_t* tile, int bits, int stream,
                                                    int value) {
  const int end = (value + 1) * bits;
  const int word = (end - 1) / 32;
  const std::uint64_t before =
      word > 0 ? tile[(word - 1) * kTrellisStreams + stream]
               : tile[(bits - 1) * kTrellisStreams + stream / 8 * 8 + (stream + 7) % 8];
  return (before << 32 | tile[word * kTrellisStreams + stream]) >> (32 * word + 32 - end) & 0xffff;
}

// A state's hash is state * multiplier + addend.
KEEL_HOST_DEVICE constexpr std::uint32_t multiplier_of(Codebook codebook) {
  if (codebook == Codebook::plain) return 89226354;
  return codebook == Codebook::mcg ? 0xcbac1fed : 0x83dcd12d;
}

KEEL_HOST_DEVICE constexpr std::uint32_t addend_of(Codebook codebook) {
  return codebook == Codebook::plain ? 64248484 : 0;
}

// mul1's value is the sum of the hash's bytes, times the first of these, plus the second.
inline constexpr float kMul1Slope = 0x1.bb8p-8F;
inline constexpr float kMul1Offset = 1024 * kMul1Slope - 0x1.4c4p3F;
// The others' is the sum of the hash's halves as float16, once these have been masked and flipped.
inline constexpr std::uint32_t kHalfMask = 0x8fff;
inline constexpr std::uint32_t kHalfFlip = 0x3b60;

// No step of this rounds. The codebook's value is the nearest float16.
KEEL_HOST_DEVICE inline float unrounded_value(Codebook codebook, std::uint32_t state) {
  const std::uint32_t hash = state * multiplier_of(codebook) + addend_of(codebook);
  if (codebook == Codebook::mul1) {
    const std::uint32_t pairs = (hash & 0x00ff00ff) + (hash >> 8 & 0x00ff00ff);
    return static_cast<float>((pairs + (pairs >> 16)) & 0xffff) * kMul1Slope + kMul1Offset;
  }
  const auto half = [](std::uint32_t bits) {
    const std::uint32_t flipped = (bits & kHalfMask) ^ kHalfFlip;
    return reinterpret_bits<float>((flipped & 0x8000) << 16 |
                                   (((flipped & 0x7fff) << 13) + (112U << 23)));
  };
  return half(hash) + half(hash >> 16);
}

// Each block of `values` in place. The rotation is its own inverse.
void rotate_blocks(std::span<float> values);

// The 128 rows of W, one after another.
void decode_band(const TrellisShape& shape, const std::uint32_t* band, float* values);

// A weight that is produced on demand, like a WeightSource.
struct TrellisSource {
  TrellisShape shape;
  std::vector<float> input_scales;
  std::vector<float> output_scales;
  std::function<void(int band, std::uint32_t* into)> read;
};

}  // namespace keel
