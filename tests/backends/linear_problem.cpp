#include "linear_problem.h"

#include <algorithm>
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
          wide ? DType::f32 : activations};
}

// The most that the roundings which the spec allows can move each input.
std::vector<double> input_errors(const Linear::Spec& spec, const std::vector<float>& values) {
  std::vector<double> errors(values.size());
  for (std::size_t k = 0; k < values.size() && spec.served != DType::f32; ++k) {
    if (values[k] == 0) continue;
    errors[k] = rounding_of(spec.served) * std::abs(values[k]);
    if (!is_quantized(spec.weight.format)) continue;
    for (const float other : std::span(values).subspan(k - k % kQuantGroup, kQuantGroup)) {
      errors[k] = std::max(errors[k], std::abs(other) / 254.0);
    }
  }
  return errors;
}

}  // namespace

LinearProblem::LinearProblem(ops::Backend& backend, const LinearCase& shape, WeightFormat format,
                             DType served)
    : backend_(backend),
      random_(shape.outputs * 31 + shape.inputs),
      activations_(backend.activation_dtype(served)),
      spec(spec_of(shape, format, served, activations_)),
      weight(format, shape.outputs, shape.inputs, random_),
      input(shape.norm == NormKind::none ? activations_ : DType::f32, shape.rows, shape.inputs),
      output_before_(spec.output, shape.rows, spec.output_columns(), shape.output_gap),
      bias_(random_.floats(shape.has_bias ? shape.outputs : 0, -1, 1)),
      gain_(random_.floats(shape.norm != NormKind::none ? shape.inputs : 0, 0.5F, 1.5F)),
      norm_bias_(random_.floats(shape.norm == NormKind::layer ? shape.inputs : 0, -0.5F, 0.5F)),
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
  const Linear::Args args{packed_,
                          memory.put(bias_),
                          {memory.put(gain_), memory.put(norm_bias_)},
                          memory.put(input.slice(first, count)),
                          memory.put(output),
                          decode_rows};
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
  Linear::twin(spec, {weight.bytes.data(),
                      bias_.data(),
                      {gain_.data(), norm_bias_.data()},
                      input.view().slice_rows(row, 1),
                      expected.values.view()});
  const std::vector<Sum> sums = sums_of(row);
  for (int column = 0; column < spec.output_columns(); ++column) {
    const double stored = (rounding_of(spec.output) + rounding_of(DType::f32)) *
                          std::abs(expected.values.at(0, column));
    const double subnormal = spec.output == DType::f16 ? 0x1p-25 : 0;
    expected.tolerances.push_back(error_after_epilogue(sums, column) + stored + subnormal);
  }
  return expected;
}

std::vector<LinearProblem::Sum> LinearProblem::sums_of(int row) const {
  std::vector<float> values(input.columns());
  for (int k = 0; k < input.columns(); ++k) values[k] = input.at(row, k);
  ops::normalize(spec.norm, {gain_.data(), norm_bias_.data()}, values);
  std::vector<double> errors = input_errors(spec, values);
  if (activations_ != DType::f32 && weight.format != format_of(activations_)) {
    // Rounding a weight moves a product as much as rounding its input would.
    for (int k = 0; k < input.columns(); ++k) {
      errors[k] += rounding_of(activations_) * std::abs(values[k]);
    }
  }

  std::vector<Sum> sums;
  for (int n = 0; n < weight.rows; ++n) {
    const std::vector<float> weights = weight.row(n);
    double sum = spec.has_bias ? bias_[n] : 0;
    double magnitude = std::abs(sum);
    double worst = 0;
    double squares = 0;
    for (int k = 0; k < input.columns(); ++k) {
      const double product = double{weights[k]} * values[k];
      const double error = std::abs(weights[k]) * errors[k];
      sum += product;
      magnitude += std::abs(product);
      worst += error;
      squares += error * error;
    }
    // Independent roundings mostly cancel: this is over eight standard deviations.
    const double rounded = std::min(worst, 5 * std::sqrt(squares));
    sums.push_back({sum, rounded + 0x1p-23 * (8 + std::sqrt(input.columns())) * magnitude});
  }
  return sums;
}

double LinearProblem::error_after_epilogue(const std::vector<Sum>& sums, int column) const {
  // Neither activation is steeper than this, and each is as precise as the activation type.
  constexpr double kSlope = 1.13;
  const auto activated = [&](const Sum& sum) {
    return kSlope * sum.error + std::max(rounding_of(activations_), 0x1p-21) * std::abs(sum.value);
  };
  if (spec.epilogue == Epilogue::gelu_tanh) return activated(sums[column]);
  if (spec.epilogue != Epilogue::swiglu) return sums[column].error;
  const int first = column + column / ops::kGateRun * ops::kGateRun;
  const Sum& gate = sums[first];
  const Sum& up = sums[first + ops::kGateRun];
  return activated(gate) * (std::abs(up.value) + up.error) +
         std::abs(gate.value) / (1 + std::exp(-gate.value)) * up.error;
}

}  // namespace keel::test
