#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/tensor_store.h"

namespace keel {

// An embedding that stays in its files, whose pages the system reads as they are touched. It is
// `<name>.weight`, or `<name>.shard_<i>.weight` from 0, in floats or in e4m3 under one scale.
class MappedTable {
 public:
  // Throws unless it has so many rows at least.
  MappedTable(const TensorStore& tensors, const std::string& name, std::int64_t rows, int columns);

  const std::vector<std::string>& tensor_names() const { return names_; }

  void read(std::int64_t row, std::span<float> values) const;

 private:
  struct Shard {
    std::int64_t first_row;
    std::shared_ptr<const std::byte> rows;
  };

  void draw(const TensorStore& tensors, const std::string& name, int columns);
  void add_shard(const StoredTensor& tensor, int columns);

  std::vector<std::string> names_;
  std::vector<Shard> shards_;
  std::int64_t rows_ = 0;
  std::optional<WeightFormat> format_;  // empty for e4m3
  std::size_t row_bytes_ = 0;
  float scale_ = 1;
};

}  // namespace keel
