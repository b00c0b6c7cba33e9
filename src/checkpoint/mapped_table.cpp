#include "checkpoint/mapped_table.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/stored_tensors.h"
#include "tensor/e4m3.h"

namespace keel {
namespace {

// Random rows repeat after so many, which still overflow a processor's nearer caches.
constexpr int kRandomRows = 1 << 16;

float read_scale(const StoredTensor& tensor) {
  require_type(tensor, {"F32", "F16", "BF16"});
  if (tensor.bytes != row_bytes(*tensor.format, 1)) reject_shape(tensor, {1});
  float scale = 0;
  decode_row(*tensor.format, read_all<std::byte>(tensor).data(), {&scale, 1});
  return scale;
}

}  // namespace

MappedTable::MappedTable(const TensorStore& tensors, const std::string& name, std::int64_t rows,
                         int columns) {
  if (tensors.is_random()) {
    draw(tensors, name, columns);
    return;
  }
  if (const StoredTensor* whole = tensors.find(name + ".weight")) {
    add_shard(*whole, columns);
  } else {
    while (const auto* shard = tensors.find(fmt::format("{}.shard_{}.weight", name, names_.size())))
      add_shard(*shard, columns);
  }
  require(rows_ >= rows, "tensor {}.weight, or its {} shards, have {} rows, but {} are needed",
          name, names_.size(), rows_, rows);
  if (format_) return;
  const StoredTensor* scale = tensors.find(name + ".weight_scale");
  require(scale != nullptr, "tensor {} is quantized, but has no {}.weight_scale", names_[0], name);
  scale_ = read_scale(*scale);
  names_.push_back(scale->name);
}

void MappedTable::draw(const TensorStore& tensors, const std::string& name, int columns) {
  format_ = WeightFormat::bf16;
  rows_ = kRandomRows;
  const WeightSource source = tensors.open({name, kRandomRows, columns}, *format_);
  row_bytes_ = source.row_bytes();
  const auto drawn = std::make_shared<std::vector<std::byte>>(row_bytes_ * kRandomRows);
  source.read(0, kRandomRows, drawn->data());
  shards_.push_back({0, {drawn, drawn->data()}});
}

void MappedTable::add_shard(const StoredTensor& tensor, int columns) {
  require_type(tensor, {"F32", "F16", "BF16", "F8_E4M3"});
  const std::uint64_t rows = tensor.shape.empty() ? 1 : tensor.shape[0];
  const std::vector<std::uint64_t> shape{rows, static_cast<std::uint64_t>(columns)};
  if (tensor.shape != shape) reject_shape(tensor, shape);
  require(names_.empty() || tensor.format == format_, "{} has another type than the first shard",
          label_of(tensor));
  format_ = tensor.format;
  row_bytes_ = format_ ? row_bytes(*format_, columns) : columns;
  names_.push_back(tensor.name);
  if (rows > 0) shards_.push_back({rows_, tensor.file->map(tensor.offset, tensor.bytes)});
  rows_ += static_cast<std::int64_t>(rows);
}

void MappedTable::read(std::int64_t row, std::span<float> values) const {
  row %= rows_;
  const Shard& shard = *std::prev(std::ranges::upper_bound(shards_, row, {}, &Shard::first_row));
  const std::byte* stored = shard.rows.get() + (row - shard.first_row) * row_bytes_;
  if (format_) return decode_row(*format_, stored, values);
  for (float& value : values) value = scale_ * to_float(E4M3{static_cast<std::uint8_t>(*stored++)});
}

}  // namespace keel
