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
  std::optional<WeightFormat> format;  // empty for a type that is no weight by itself
};

// The file and the tensor, for errors.
std::string label_of(const StoredTensor& tensor);

[[noreturn]] void reject_shape(const StoredTensor& tensor,
                               const std::vector<std::uint64_t>& implied);

void require_type(const StoredTensor& tensor, std::initializer_list<std::string_view> types);

// For a small tensor whose values have the size of T.
template <class T>
std::vector<T> read_all(const StoredTensor& tensor) {
  std::vector<T> values(tensor.bytes / sizeof(T));
  tensor.file->read(tensor.offset, std::as_writable_bytes(std::span(values)));
  return values;
}

// Of either width. Throws unless it has this shape.
std::vector<std::int64_t> read_integers(const StoredTensor& tensor,
                                        const std::vector<std::uint64_t>& shape);

// The size that the tensor's shape implies, if each `block_columns` of a row take `block_bytes`.
std::uint64_t implied_bytes(const StoredTensor& tensor, int block_columns, int block_bytes);

// For a WeightSource, to read so many of each row's bytes as they are, after the `skipped`.
decltype(WeightSource::read) row_reader(const StoredTensor& tensor, std::size_t row_bytes,
                                        std::size_t skipped, std::size_t kept);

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

  // These two go by the file's own name.
  const StoredTensor* find(const std::string& stored_name) const final;
  const StoredTensor& at(const std::string& stored_name) const;

 protected:
  virtual std::string stored_name(const std::string& name) const { return name; }
  // Whether it only goes with a weight, as scales do.
  virtual bool is_companion(const std::string& /*stored_name*/) const { return false; }
  // The tensor in its stored format, with its rows as the model expects them.
  virtual WeightSource arranged(const TensorSpec& spec) const;
  // The same for a tensor whose shape has been checked, with its rows as the file has them.
  virtual WeightSource rows_of(const StoredTensor& tensor, int rows, int columns) const;

 private:
  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace keel
