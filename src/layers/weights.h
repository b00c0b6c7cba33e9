#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "ops/backend.h"

namespace keel::layers {

// `data` is null until the weights are loaded.
struct Weight {
  ops::WeightShape shape;
  const void* data = nullptr;
  const Weight* next = nullptr;  // of a projection, the one that was asked for after it
};

// fp32 values or indices on the device, or none.
class Vector {
 public:
  Vector() = default;
  explicit Vector(const Weight& weight) : weight_(&weight) {}

  const float* data() const {
    return weight_ != nullptr ? static_cast<const float*>(weight_->data) : nullptr;
  }
  const std::int32_t* indices() const { return reinterpret_cast<const std::int32_t*>(data()); }

 private:
  const Weight* weight_ = nullptr;
};

// All of a model's weights in one allocation. They are listed first and loaded afterwards, so
// their size is known before any memory is taken.
class Weights {
 public:
  explicit Weights(ops::Backend& backend) : backend_(backend) {}

  Weight& add_matrix(WeightSource source);
  Weight& add_placed(WeightSource source);  // not packed, but as it is
  Vector add_vector(WeightSource source);   // one fp32 column

  std::size_t bytes() const { return vector_bytes_ + matrix_bytes_; }

  // Placed ones are not among them.
  std::map<WeightFormat, std::size_t> matrix_bytes_by_format() const;

  // Into bytes() of device memory.
  void load(std::byte* memory);

 private:
  struct Pending {
    WeightSource source;
    Weight* weight;
    std::size_t offset;
    bool is_packed = true;
  };

  Pending reserve(WeightSource source, std::size_t bytes, std::size_t& total);

  ops::Backend& backend_;
  std::deque<Weight> weights_;
  std::vector<Pending> vectors_;
  std::vector<Pending> matrices_;
  std::size_t vector_bytes_ = 0;
  std::size_t matrix_bytes_ = 0;
};

}  // namespace keel::layers
