#pragma once

#include <map>

#include "ops/linear.h"
#include "product_error.h"
#include "rig.h"

namespace keel::test {

struct LinearCase {
  Size size;
  int outputs;
  int inputs;
  int rows;
  ops::NormKind norm = ops::NormKind::none;
  ops::Epilogue epilogue = ops::Epilogue::none;
  bool has_bias = false;
  bool wide_output = false;  // fp32 whatever the activation type, as logits are
  int output_gap = 8;
  bool reorders = false;
};

// Random operands for one Linear, which a test may edit before the first run.
class LinearProblem {
 public:
  LinearProblem(ops::Backend& backend, const LinearCase& shape, WeightFormat format, DType served);

  // The output for `count` of the input's rows from `first`.
  Table run(const Launch<ops::Linear>& launch, int first, int count, int decode_rows);
  Table run(Rig& rig, const ops::Kernel<ops::Linear>& kernel, ops::Lane lane, int first, int count);

  // Widens the checks by what Spec::eight_bit_prompts allows.
  void allow_e4m3() { products_.allow_e4m3(); }

  // Compares one row of an output for all rows with the twin's.
  void check(const Table& output, int row);
  void check(const Table& output);

 private:
  Expected expect(int row) const;
  double error_after_epilogue(const std::vector<Bounded>& sums, int column) const;

  ops::Backend& backend_;
  Random random_;
  DType activations_;
  ProductError products_;

 public:
  const ops::Linear::Spec spec;
  PlainWeight weight;
  Table input;

 private:
  Table output_before_;
  std::vector<float> bias_;
  std::vector<float> gain_;
  std::vector<float> norm_bias_;
  std::vector<std::int32_t> order_;
  Memory memory_;
  const void* packed_ = nullptr;
  std::map<int, Expected> expected_;
};

}  // namespace keel::test
