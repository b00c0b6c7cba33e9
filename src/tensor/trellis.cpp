#include "tensor/trellis.h"

#include <cmath>

namespace keel {
namespace {

template <int kDistance>
void add_and_subtract(float* block) {
  for (int first = 0; first < kTrellisBlock; first += 2 * kDistance) {
    for (int i = first; i < first + kDistance; ++i) {
      const float other = block[i + kDistance];
      block[i + kDistance] = block[i] - other;
      block[i] += other;
    }
  }
  if constexpr (2 * kDistance < kTrellisBlock) add_and_subtract<2 * kDistance>(block);
}

}  // namespace

std::string_view name_of(Codebook codebook) {
  if (codebook == Codebook::plain) return "3inst";
  return codebook == Codebook::mcg ? "mcg" : "mul1";
}

void rotate_blocks(std::span<float> values) {
  const float scale = 1 / std::sqrt(float{kTrellisBlock});
  for (std::size_t first = 0; first < values.size(); first += kTrellisBlock) {
    add_and_subtract<1>(&values[first]);
    for (float& value : values.subspan(first, kTrellisBlock)) value *= scale;
  }
}

void decode_band(const TrellisShape& shape, const std::uint32_t* band, float* values) {
  for (int top = 0; top < kTrellisBlock; top += kTrellisPanelRows) {
    for (int left = 0; left < shape.columns;
         left += kTrellisTileColumns, band += shape.tile_words()) {
      for (int i = 0; i < kTrellisStreams * kStreamValues; ++i) {
        const int stream = i / kStreamValues;
        const int value = i % kStreamValues;
        const float unrounded =
            unrounded_value(shape.codebook, trellis_state(band, shape.bits, stream, value));
        const std::ptrdiff_t row = top + trellis_row(stream, value);
        values[row * shape.columns + left + trellis_column(value)] =
            to_float(from_float<F16>(unrounded));
      }
    }
  }
}

}  // namespace keel
