#include "linear_problem.h"

#include <cmath>

namespace keel::test {
namespace {

using ops::Epilogue;
using ops::Linear;
using ops::NormKind;

Linear::Spec spec_of(const LinearCase& shape, WeightFormat format, DType served,
                     DType activations) {
  const bool wide = shape.wide_output || shape.epilogue == Epilogue::add;
  return {{format, shape.outputs, shape.inputs},
          served,
          {shape.norm, 0.01F},
          shape.has_bias,
          shape.epilogue,
          wide ? DType::f32 : activations,
          false,
          shape.reorders};
}

}  // namespace

LinearProblem::LinearProblem(ops::Backend& backend, const LinearCase& shape, WeightFormat format,
                             DType served)
    : backend_(backend),
      random_(shape.outputs * 31 + shape.inputs),
      activations_(backend.activation_dtype(served)),
      products_(served, activations_),
      spec(spec_of(shape, format, served, activations_)),
      weight(format, shape.outputs, shape.inputs, random_),
      input(shape.norm == NormKind::none ? activations_ : DType::f32, shape.rows, shape.inputs),
      output_before_(spec.output, shape.rows, spec.output_columns(), shape.output_gap),
      bias_(random_.floats(shape.has_bias ? shape.outputs : 0, -1, 1)),
      gain_(random_.floats(shape.norm != NormKind::none ? shape.inputs : 0, 0.5F, 1.5F)),
      norm_bias_(random_.floats(shape.norm == NormKind::layer ? shape.inputs : 0, -0.5F, 0.5F)),
      order_(random_.order(shape.reorders ? shape.inputs : 0)),
      memory_(backend) {
  // Rows and groups differ in scale, one group is all zeros, and the mean is not zero.
  input.fill([&](int row, int column) {
    const int group = column / kQuantGroup;
    if (row == 2 && group == 1) return 0.0F;
    return random_.between(-0.8F, 1) * static_cast<float>(1 + (row + group) % 3);
  });
  if (shape.epilogue == Epilogue::add) output_before_.fill(random_, -2, 2);
}

Table LinearProblem::run(const Launch<Linear>& launch, int first, int count, int decode_rows) {
  if (packed_ == nullptr) packed_ = memory_.pack(weight);
  Memory memory(backend_);
  Table output = output_before_.slice(first, count);
  Linear::Args args{packed_,
                    memory.put(bias_),
                    {memory.put(gain_), memory.put(norm_bias_)},
                    memory.put(input.slice(first, count)),
                    memory.put(output),
                    decode_rows};
  args.order = memory.put(order_);
  launch(args);
  memory.fetch(output, args.output);
  return output;
}

Table LinearProblem::run(Rig& rig, const ops::Kernel<Linear>& kernel, ops::Lane lane, int first,
                         int count) {
  return run(rig.launch(kernel, spec, count), first, count, lane == ops::Lane::decode ? count : 0);
}

void LinearProblem::check(const Table& output, int row) {
  if (!expected_.contains(row)) expected_.emplace(row, expect(row));
  expect_near(output, expected_.at(row), row);
}

void LinearProblem::check(const Table& output) {
  for (int row = 0; row < output.rows() && !testing::Test::HasFailure(); ++row) check(output, row);
}

Expected LinearProblem::expect(int row) const {
  Expected expected{Table(DType::f32, 1, spec.output_columns())};
  expected.values.fill([&](int, int column) { return output_before_.at(row, column); });
  Linear::twin(spec, {.weight = weight.bytes.data(),
                      .bias = bias_.data(),
                      .norm = {gain_.data(), norm_bias_.data()},
                      .input = input.view().slice_rows(row, 1),
                      .output = expected.values.view(),
                      .order = order_.data()});
  std::vector<float> values(input.columns());
  for (int k = 0; k < input.columns(); ++k) values[k] = input.at(row, k);
  ops::normalize(spec.norm, {gain_.data(), norm_bias_.data()}, values);
  std::vector<Bounded> normed(values.size());
  for (std::size_t k = 0; k < values.size(); ++k)
    normed[k] = {values[spec.reorders ? order_[k] : k], 0};
  const std::vector<Bounded> sums = products_.multiply(weight, 0, weight.rows, normed, bias_);
  for (int column = 0; column < spec.output_columns(); ++column) {
    const double stored = (rounding_of(spec.output) + rounding_of(DType::f32)) *
                          std::abs(expected.values.at(0, column));
    const double subnormal = spec.output == DType::f16 ? 0x1p-25 : 0;
    expected.tolerances.push_back(error_after_epilogue(sums, column) + stored + subnormal);
  }
  return expected;
}

double LinearProblem::error_after_epilogue(const std::vector<Bounded>& sums, int column) const {
  switch (spec.epilogue) {
    case Epilogue::none:
    case Epilogue::add: return sums[column].error;
    case Epilogue::gelu_tanh:
    case Epilogue::gelu_erf: return products_.error_of_activation(sums[column]);
    case Epilogue::swiglu: break;
  }
  return products_.swiglu(sums, column).error;
}

}  // namespace keel::test
