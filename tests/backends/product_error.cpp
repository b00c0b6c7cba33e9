#include "product_error.h"

#include <algorithm>
#include <cmath>

#include "ops/linear.h"

namespace keel::test {

// The most that the roundings which an op allows can move each input.
std::vector<double> ProductError::roundings(WeightFormat format,
                                            const std::vector<Bounded>& inputs) const {
  std::vector<double> errors(inputs.size());
  for (std::size_t k = 0; k < inputs.size() && served_ != DType::f32; ++k) {
    if (inputs[k].value == 0) continue;
    errors[k] = rounding_of(served_) * std::abs(inputs[k].value);
    if (is_quantized(format)) {
      for (const Bounded& other : std::span(inputs).subspan(k - k % kQuantGroup, kQuantGroup)) {
        errors[k] = std::max(errors[k], std::abs(other.value) / 254);
      }
    }
    if (activations_ != DType::f32 && format != format_of(activations_)) {
      // Rounding a weight moves a product as much as rounding its input would.
      errors[k] += rounding_of(activations_) * std::abs(inputs[k].value);
    }
    if (e4m3_) errors[k] = std::hypot(errors[k], std::sqrt(2) * 0x1p-4 * inputs[k].value);
  }
  return errors;
}

std::vector<Bounded> ProductError::multiply(const PlainWeight& weight, int first, int count,
                                            const std::vector<Bounded>& inputs,
                                            std::span<const float> bias) const {
  const std::vector<double> errors = roundings(weight.format, inputs);
  std::vector<Bounded> sums;
  for (int n = 0; n < count; ++n) {
    const std::vector<float> weights = weight.row(first + n);
    double sum = bias.empty() ? 0 : bias[n];
    double magnitude = std::abs(sum);
    double worst = 0;
    double squares = 0;
    double inherited_squares = 0;
    for (int k = 0; k < weight.columns; ++k) {
      const double product = weights[k] * inputs[k].value;
      const double error = std::abs(weights[k]) * errors[k];
      const double inherited = weights[k] * inputs[k].error;
      sum += product;
      magnitude += std::abs(product);
      worst += error;
      squares += error * error;
      inherited_squares += inherited * inherited;
    }
    // Independent roundings mostly cancel: this is over eight standard deviations. So are the
    // errors that the inputs came with.
    const double rounded =
        std::hypot(std::min(worst, 5 * std::sqrt(squares)), std::sqrt(inherited_squares));
    sums.push_back({sum, rounded + 0x1p-23 * (8 + std::sqrt(weight.columns)) * magnitude});
  }
  return sums;
}

double ProductError::error_of_activation(const Bounded& sum) const {
  // No activation is steeper than this, and each is as precise as the activation type.
  constexpr double kSlope = 1.13;
  return kSlope * sum.error + std::max(rounding_of(activations_), 0x1p-21) * std::abs(sum.value);
}

Bounded ProductError::swiglu(const std::vector<Bounded>& sums, int column) const {
  const int first = column + column / ops::kGateRun * ops::kGateRun;
  const Bounded& gate = sums[first];
  const Bounded& up = sums[first + ops::kGateRun];
  const double activated = gate.value / (1 + std::exp(-gate.value));
  return {activated * up.value, error_of_activation(gate) * (std::abs(up.value) + up.error) +
                                    std::abs(activated) * up.error};
}

}  // namespace keel::test
