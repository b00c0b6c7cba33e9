#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "checkpoint/tensor_store.h"

namespace keel {

// What a file's header says of one tensor.
struct StoredTensor {
  std::string name;
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> shape;  // outermost first
  std::string type;
  std::optional<WeightFormat> format;  // empty for a type that no weight may have
};

// The size that the tensor's shape and format imply.
std::uint64_t implied_bytes(const StoredTensor& tensor);

// Throws unless the tensors of one file lie apart and within it.
void check_extents(std::span<const StoredTensor> tensors);

// Tensors in files, by default laid out and named as transformers has them.
class StoredTensors : public TensorStore {
 public:
  StoredTensors(std::string origin, std::vector<StoredTensor> tensors);

  WeightFormat main_format() const override;
  bool contains(const std::string& name) const override;
  WeightFormat stored_format(const TensorSpec& spec) const override;
  WeightSource open(const TensorSpec& spec, WeightFormat format) const override;
  std::vector<std::string> unused(const std::set<std::string>& used) const override;

  // By the file's own name.
  const StoredTensor& at(const std::string& stored_name) const;

 protected:
  virtual std::string stored_name(const std::string& name) const { return name; }
  // The tensor in its stored format, with its rows as the model expects them.
  virtual WeightSource arranged(const TensorSpec& spec) const;

 private:
  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace keel
