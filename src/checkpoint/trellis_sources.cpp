#include "checkpoint/trellis_sources.h"

#include <algorithm>

namespace keel {
namespace {

std::vector<float> pick_scales(const std::vector<float>& scales, const std::vector<int>& blocks) {
  std::vector<float> picked;
  for (const int block : blocks) {
    std::copy_n(&scales[block * kTrellisBlock], kTrellisBlock, std::back_inserter(picked));
  }
  return picked;
}

std::vector<float> reconstruct_band(const TrellisSource& source, int band) {
  const int columns = source.shape.columns;
  std::vector<std::uint32_t> words(source.shape.band_bytes() / 4);
  source.read(band, words.data());
  std::vector<float> values(std::size_t{kTrellisBlock} * columns);
  decode_band(source.shape, words.data(), values.data());
  rotate_blocks(values);
  for (int k = 0; k < columns; ++k) {
    float column[kTrellisBlock];
    for (int n = 0; n < kTrellisBlock; ++n) column[n] = values[n * columns + k];
    rotate_blocks(column);
    for (int n = 0; n < kTrellisBlock; ++n) {
      values[n * columns + k] =
          column[n] * source.input_scales[k] * source.output_scales[band * kTrellisBlock + n];
    }
  }
  return values;
}

}  // namespace

TrellisSource pick_blocks(const TrellisSource& source, std::vector<int> rows,
                          std::vector<int> columns) {
  TrellisSource picked{source.shape, pick_scales(source.input_scales, columns),
                       pick_scales(source.output_scales, rows)};
  picked.shape.rows = static_cast<int>(picked.output_scales.size());
  picked.shape.columns = static_cast<int>(picked.input_scales.size());
  picked.read = [shape = source.shape, read = source.read, rows = std::move(rows),
                 columns = std::move(columns)](int band, std::uint32_t* into) {
    std::vector<std::uint32_t> words(shape.band_bytes() / 4);
    read(rows[band], words.data());
    const int run = kTrellisBlock / kTrellisTileColumns * shape.tile_words();
    for (std::size_t panel = 0; panel < words.size(); panel += shape.panel_words()) {
      for (const int block : columns) into = std::copy_n(&words[panel + block * run], run, into);
    }
  };
  return picked;
}

WeightSource reconstruct(TrellisSource source, int rows, int columns) {
  return {WeightFormat::f32, rows, columns,
          [columns, source = std::move(source)](int first, int count, std::byte* into) {
            auto* row = reinterpret_cast<float*>(into);
            std::vector<float> band;
            for (int n = first; n < first + count; ++n) {
              if (n == first || n % kTrellisBlock == 0)
                band = reconstruct_band(source, n / kTrellisBlock);
              row = std::copy_n(&band[n % kTrellisBlock * source.shape.columns], columns, row);
            }
          }};
}

}  // namespace keel
