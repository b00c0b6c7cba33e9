#include "checkpoint/quantized/exl3.h"

#include <algorithm>

#include "base/error.h"
#include "base/rounding.h"

namespace keel::quantized {
namespace {

// The file's tiles are this many inputs by this many outputs.
constexpr int kSide = 16;

// A marker names the codebook, and holds its multiplier.
Codebook codebook_of(const StoredTensors& tensors, const std::string& prefix) {
  Codebook found = Codebook::plain;
  for (const Codebook codebook : {Codebook::mcg, Codebook::mul1}) {
    const StoredTensor* marker = tensors.find(prefix + std::string(name_of(codebook)));
    if (marker == nullptr) continue;
    require(found == Codebook::plain, "{} names a second codebook", label_of(*marker));
    require(marker->bytes == 4 && read_all<std::uint32_t>(*marker)[0] == multiplier_of(codebook),
            "{} holds another multiplier than its codebook's", label_of(*marker));
    found = codebook;
  }
  return found;
}

// "suh" or "svh". Older files have bare signs, a bit each, under "su" and "sv".
const StoredTensor& scales_of(const StoredTensors& tensors, const std::string& name, int count) {
  const StoredTensor* signs = tensors.find(name.substr(0, name.size() - 1));
  const StoredTensor& tensor =
      signs != nullptr && tensors.find(name) == nullptr ? *signs : tensors.at(name);
  require_type(tensor, {&tensor == signs ? "I16" : "F16"});
  const std::vector<std::uint64_t> shape{
      static_cast<std::uint64_t>(&tensor == signs ? count / 16 : count)};
  if (tensor.shape != shape) reject_shape(tensor, shape);
  return tensor;
}

std::vector<float> read_scales(const StoredTensor& tensor) {
  std::vector<float> scales;
  for (const F16 stored : read_all<F16>(tensor)) {
    if (tensor.format) scales.push_back(to_float(stored));
    for (int bit = 0; bit < 16 && !tensor.format; ++bit)
      scales.push_back((stored.bits >> bit & 1) != 0 ? -1 : 1);
  }
  return scales;
}

// In the file, a row of tiles has the same inputs, and a tile's streams follow one another.
void read_band(const StoredTensor& tensor, const TrellisShape& shape, int band,
               std::uint32_t* into) {
  const int bits = shape.bits;
  std::vector<std::uint32_t> stored(kTrellisBandPanels * shape.tile_words());
  for (int across = 0; across < shape.tiles_across(); ++across) {
    const std::uint64_t place = std::uint64_t{1} * across * (shape.rows / kTrellisBlock) + band;
    tensor.file->read(tensor.offset + place * 4 * stored.size(),
                      std::as_writable_bytes(std::span(stored)));
    const std::uint32_t* word = stored.data();
    for (int panel = 0; panel < kTrellisBandPanels; ++panel) {
      std::uint32_t* tile = into + panel * shape.panel_words() + across * shape.tile_words();
      for (int stream = 0; stream < kTrellisStreams; ++stream) {
        for (int i = 0; i < bits; ++i) tile[i * kTrellisStreams + stream] = *word++;
      }
    }
  }
}

}  // namespace

TrellisShape exl3_shape(const StoredTensors& tensors, const std::string& prefix, int rows,
                        int columns) {
  const StoredTensor& tensor = tensors.at(prefix + "trellis");
  require_type(tensor, {"I16"});
  const std::uint64_t depth = tensor.shape.size() == 3 ? tensor.shape[2] : kSide;
  require(depth % kSide == 0 && depth >= kSide && depth <= 8 * kSide,
          "{} has {} bits for each weight, but only whole numbers from 1 to 8 are supported",
          label_of(tensor), static_cast<double>(depth) / kSide);
  const TrellisShape shape{round_up(rows, kTrellisBlock), round_up(columns, kTrellisBlock),
                           static_cast<int>(depth / kSide), codebook_of(tensors, prefix)};
  const std::vector<std::uint64_t> implied{static_cast<std::uint64_t>(shape.columns / kSide),
                                           static_cast<std::uint64_t>(shape.rows / kSide), depth};
  if (tensor.shape != implied) reject_shape(tensor, implied);
  return shape;
}

TrellisSource open_exl3(const StoredTensors& tensors, const std::string& prefix, int rows,
                        int columns) {
  const TrellisShape shape = exl3_shape(tensors, prefix, rows, columns);
  return {shape, read_scales(scales_of(tensors, prefix + "suh", shape.columns)),
          read_scales(scales_of(tensors, prefix + "svh", shape.rows)),
          [&tensor = tensors.at(prefix + "trellis"), shape](int band, std::uint32_t* into) {
            read_band(tensor, shape, band, into);
          }};
}

}  // namespace keel::quantized
