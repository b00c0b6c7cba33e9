#pragma once

#include "table.h"

// How far a kernel's matrix products may be from the exact ones.
namespace keel::test {

// An exact value, and how far a kernel's may be from it.
struct Bounded {
  double value;
  double error;
};

class ProductError {
 public:
  // `activations` is the backend's type for `served`.
  ProductError(DType served, DType activations) : served_(served), activations_(activations) {}

  // Both operands may be rounded to it.
  void allow_e4m3() { e4m3_ = true; }

  // The products of `inputs` with `count` rows of `weight` from `first`. `bias` may be empty.
  std::vector<Bounded> multiply(const PlainWeight& weight, int first, int count,
                                const std::vector<Bounded>& inputs,
                                std::span<const float> bias = {}) const;

  double error_of_activation(const Bounded& sum) const;
  // One output of Epilogue::swiglu.
  Bounded swiglu(const std::vector<Bounded>& sums, int column) const;

 private:
  std::vector<double> roundings(WeightFormat format, const std::vector<Bounded>& inputs) const;

  DType served_;
  DType activations_;
  bool e4m3_ = false;
};

struct Types {
  WeightFormat format;
  DType served;
};

// What models are served in. The rest pair one float type's weights with another's activations.
inline constexpr Types kUsualTypes[] = {
    {WeightFormat::f32, DType::f32},   {WeightFormat::f16, DType::f16},
    {WeightFormat::bf16, DType::bf16}, {WeightFormat::int8, DType::bf16},
    {WeightFormat::int4, DType::f16},  {WeightFormat::int4, DType::bf16},
    {WeightFormat::int8, DType::f16},  {WeightFormat::int4, DType::f32}};

}  // namespace keel::test
