#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/rounding.h"
#include "checkpoint/quantized/layer.h"
#include "checkpoint/sources.h"
#include "tensor/block.h"

namespace keel::quantized {
namespace {

// A tensor as so many equal rows of bytes, with outputs down and inputs across.
class Plane {
 public:
  Plane() = default;
  // Of a row's `columns`, it has only the `kept`, which must be whole bytes or words.
  Plane(const StoredTensor& tensor, int rows, bool transposed, Range kept = {0, 1},
        int columns = 1) {
    const std::size_t whole = tensor.bytes / rows;
    const std::size_t skipped = whole * kept.first / columns;
    row_bytes_ = whole * kept.count / columns;
    if (!transposed) {
      read_ = row_reader(tensor, whole, skipped, row_bytes_);
      return;
    }
    // transpose() only moves values, so words can pass for floats.
    const WeightFormat unit = tensor.format.value_or(WeightFormat::f32);
    const auto units = [&](std::size_t bytes) {
      return static_cast<int>(bytes / keel::row_bytes(unit, 1));
    };
    const std::size_t stride = keel::row_bytes(unit, rows);
    const WeightSource stored{unit, units(whole), rows, row_reader(tensor, stride, 0, stride)};
    read_ = transpose(slice_rows(stored, units(skipped), units(row_bytes_))).read;
  }

  // Rows from `first` to `last`, by their own numbers.
  class Rows {
   public:
    Rows(const Plane& plane, int first, int last)
        : first_(first), row_bytes_(plane.row_bytes_), bytes_((last - first + 1) * row_bytes_) {
      if (plane.read_) plane.read_(first, last - first + 1, bytes_.data());
    }

    template <class T>
    const T* at(int row) const {
      return reinterpret_cast<const T*>(bytes_.data() + (row - first_) * row_bytes_);
    }

   private:
    int first_;
    std::size_t row_bytes_;
    std::vector<std::byte> bytes_;
  };

 private:
  std::size_t row_bytes_ = 0;
  decltype(WeightSource::read) read_;
};

// One row, with its codes and zeros unsigned if they are integers.
struct Row {
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
  std::vector<std::uint8_t> zeros;
};

class LayerReader {
 public:
  LayerReader(const Layer& layer, Range kept)
      : layer_(layer),
        kept_(kept),
        bits_(layer.grouping.bits),
        columns_(round_up(kept.count, block_columns(layer.format))),
        groups_(ceil_div(layer.columns, layer.grouping.columns)),
        code_rows_(layer.packing == Packing::awq ? 32 / bits_ : 1),
        zero_rows_(layer.zeros != nullptr && layer.zeros->type == "I32" ? 32 / bits_ : 1) {
    const bool transposed = layer.packing >= Packing::gptq;
    const int scale_rows = ceil_div(layer.rows, layer.grouping.rows);
    codes_ = {*layer.codes, ceil_div(layer.rows, code_rows_), transposed, kept, layer.columns};
    scales_ = {*layer.scales, scale_rows, transposed};
    if (layer.zeros != nullptr)
      zeros_ = {*layer.zeros, ceil_div(scale_rows, zero_rows_), transposed};
  }

  int columns() const { return columns_; }

  void operator()(int first, int count, std::byte* into) const {
    const int last = first + count - 1;
    const int shared = layer_.grouping.rows;
    const Plane::Rows codes(codes_, first / code_rows_, last / code_rows_);
    const Plane::Rows scales(scales_, first / shared, last / shared);
    const Plane::Rows zeros(zeros_, first / shared / zero_rows_, last / shared / zero_rows_);
    Row row{std::vector<std::uint8_t>(columns_), std::vector<float>(groups_),
            std::vector<std::uint8_t>(groups_, 1 << (bits_ - 1))};
    std::vector<std::uint8_t> scattered(layer_.order.size());
    for (int index = first; index <= last; ++index, into += row_bytes(layer_.format, columns_)) {
      unpack_codes(codes, index, scattered.empty() ? row.codes.data() : scattered.data());
      for (std::size_t i = 0; i < scattered.size(); ++i) row.codes[i] = scattered[layer_.order[i]];
      unpack_scales(scales, index / shared, row.scales);
      if (layer_.zeros != nullptr) unpack_zeros(zeros, index / shared, row.zeros.data());
      switch (layer_.format) {
        case WeightFormat::int4: store<WeightFormat::int4>(row, into); break;
        case WeightFormat::int8: store<WeightFormat::int8>(row, into); break;
        case WeightFormat::int4_zero: store<WeightFormat::int4_zero>(row, into); break;
        case WeightFormat::int8_zero: store<WeightFormat::int8_zero>(row, into); break;
        case WeightFormat::mxfp4: store<WeightFormat::mxfp4>(row, into); break;
        default: store<WeightFormat::fp8>(row, into);
      }
    }
  }

 private:
  // Takes one row's values out of words that hold several rows.
  void pick_row(const std::uint32_t* __restrict words, int count, int row, std::uint32_t addend,
                std::uint8_t* __restrict values) const {
    const int place =
        layer_.packing == Packing::awq ? row % 2 * 4 + row % 8 / 2 : row % (32 / bits_);
    const int shift = place * bits_;
    const std::uint32_t mask = (1U << bits_) - 1;
    for (int i = 0; i < count; ++i) values[i] = (words[i] + addend) >> shift & mask;
  }

  void unpack_codes(const Plane::Rows& rows, int row, std::uint8_t* __restrict codes) const {
    const int count = kept_.count;
    if (layer_.packing == Packing::awq) {
      return pick_row(rows.at<std::uint32_t>(row / code_rows_), count, row, 0, codes);
    }
    const std::uint8_t* __restrict bytes = rows.at<std::uint8_t>(row);
    if (bits_ == 4) {
      for (std::ptrdiff_t i = 0; i < count / 2; ++i) {
        codes[2 * i] = bytes[i] & 15;
        codes[2 * i + 1] = bytes[i] >> 4;
      }
      if (count % 2 == 1) codes[count - 1] = bytes[count / 2] & 15;
      return;
    }
    const bool is_signed =
        layer_.packing == Packing::bytes && layer_.grouping.type == CodeType::integer;
    const std::uint8_t flip = is_signed ? 0x80 : 0;
    for (int i = 0; i < count; ++i) codes[i] = bytes[i] ^ flip;
  }

  void unpack_scales(const Plane::Rows& rows, int row, std::span<float> scales) const {
    if (layer_.scales->format)
      return decode_row(*layer_.scales->format, rows.at<std::byte>(row), scales);
    for (int i = 0; i < groups_; ++i) {
      scales[i] = reinterpret_bits<float>(std::uint32_t{rows.at<std::uint8_t>(row)[i]} << 23);
    }
  }

  void unpack_zeros(const Plane::Rows& rows, int row, std::uint8_t* zeros) const {
    if (zero_rows_ > 1) {
      return pick_row(rows.at<std::uint32_t>(row / zero_rows_), groups_, row, layer_.zeros_addend,
                      zeros);
    }
    for (int i = 0; i < groups_; ++i) zeros[i] = rows.at<std::int8_t>(row)[i] + (1 << (bits_ - 1));
  }

  template <class Scale>
  Scale narrow_scale(float scale) const {
    constexpr float kBound = std::is_same_v<Scale, F16> ? 65520.0F : INFINITY;
    if (!(std::abs(scale) < kBound))
      fail("{} holds {}, which is no usable scale", label_of(*layer_.scales), scale);
    if constexpr (std::is_same_v<Scale, E8M0>) {
      return {static_cast<std::uint8_t>(reinterpret_bits<std::uint32_t>(scale) >> 23)};
    } else {
      return from_float<Scale>(scale);
    }
  }

  template <WeightFormat kFormat>
  void store(const Row& row, std::byte* into) const {
    using B = Block<kFormat>;
    // Blocks keep 8-bit integers signed. Narrower ones fit as they are.
    const std::uint8_t flip = bits_ == 8 && kFormat != WeightFormat::fp8 ? 0x80 : 0;
    const int group_blocks = layer_.grouping.columns / B::kColumns;
    int nans = 0;
    const std::uint8_t* codes = row.codes.data();
    const int first_block = kept_.first / B::kColumns;
    int i = first_block % group_blocks;
    for (int group = first_block / group_blocks, left = columns_ / B::kColumns; left > 0;
         ++group, i = 0) {
      B block{.scale = narrow_scale<typename B::Scale>(row.scales[group]),
              .zero = static_cast<std::int8_t>(row.zeros[group] ^ flip)};
      for (; i < group_blocks && left > 0; ++i, --left, codes += B::kColumns, into += B::kBytes) {
        for (int k = 0; k < B::kColumns; ++k) {
          block.codes[k] = codes[k] ^ flip;
          if constexpr (kFormat == WeightFormat::fp8) nans += E4M3{codes[k]}.is_nan() ? 1 : 0;
        }
        block.store(into);
      }
    }
    if (nans > 0) fail("{} holds NaN", label_of(*layer_.codes));
  }

  const Layer& layer_;
  Range kept_;  // of its columns
  int bits_;
  int columns_;
  int groups_;
  int code_rows_;  // that share a word, as these do
  int zero_rows_;
  Plane codes_;
  Plane scales_;
  Plane zeros_;
};

}  // namespace

WeightSource read_layer(const Layer& layer) {
  const auto part = [&layer](Range kept) -> WeightSource {
    const LayerReader reader(layer, kept);
    return {layer.format, layer.rows, reader.columns(), reader};
  };
  WeightSource whole = part({0, layer.columns});
  if (!layer.order.empty() || whole.columns != layer.columns) return whole;
  return narrowable(std::move(whole), part, block_columns(layer.format));
}

}  // namespace keel::quantized
