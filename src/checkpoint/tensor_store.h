#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tensor/trellis.h"
#include "tensor/weight_source.h"

namespace keel {

struct StoredTensor;

enum class TensorRole {
  projection,     // or any other matrix
  vocabulary,     // a row for each token: the embedding or the output head
  gain,           // these three are vectors
  gain_less_one,  // the norm multiplies by 1 + this
  bias,           // or any other vector
};

constexpr bool is_vector(TensorRole role) {
  return role != TensorRole::projection && role != TensorRole::vocabulary;
}

struct Distribution {
  float mean;
  float deviation;
};

// A tensor as a model expects it, under the name that transformers gives it.
struct TensorSpec {
  std::string name;
  int rows = 0;     // outputs, or a vector's length
  int columns = 1;  // inputs
  TensorRole role = TensorRole::projection;
  bool transposed = false;   // transformers keeps it as inputs by outputs (Conv1D)
  bool stays_float = false;  // --quantization would cost too much accuracy
  std::vector<int> shape;    // as it is stored, if not as rows by columns; the order is the same
  std::optional<Distribution> typical;  // for random weights, where the role does not tell
};

// A checkpoint's weights, whatever its file format. Sources must not outlive it.
class TensorStore {
 public:
  virtual ~TensorStore() = default;

  // The format of most of the weights that are one tensor each.
  virtual WeightFormat main_format() const = 0;

  // For choosing among spellings. Random weights contain nothing, yet supply every tensor.
  virtual bool contains(const std::string& name) const = 0;

  // For the few tensors that are no weights, or whose size only they tell. Null if it is absent.
  virtual const StoredTensor* find(const std::string& /*stored_name*/) const { return nullptr; }
  virtual bool is_random() const { return false; }

  // These three read no weights. They throw if the tensor is missing or has another shape.
  virtual WeightFormat stored_format(const TensorSpec& spec) const = 0;
  virtual WeightSource open(const TensorSpec& spec, WeightFormat format) const = 0;
  // If it is not empty, a quantized format has the tensor's columns in this order.
  virtual std::span<const std::int32_t> column_order(const TensorSpec&) const { return {}; }

  // An EXL3 tensor passes for fp32 above, and is decoded if it is opened so. These keep it as it
  // is.
  virtual std::optional<TrellisShape> trellis_shape(const TensorSpec&) const { return {}; }
  virtual TrellisSource open_trellis(const TensorSpec&) const { return {}; }

  // The tensors that `used` leaves over, under the names that the files give them.
  virtual std::vector<std::string> unused(const std::set<std::string>& used) const = 0;
};

}  // namespace keel
