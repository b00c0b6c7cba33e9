#include "ops/norm.h"

#include <fmt/core.h>

#include <cmath>
#include <vector>

namespace keel::ops {

std::string_view name_of(NormKind kind) {
  if (kind == NormKind::none) return "none";
  return kind == NormKind::rms ? "rmsnorm" : "layernorm";
}

void normalize(const NormSpec& spec, const NormWeights& weights, std::span<float> values) {
  if (spec.kind == NormKind::none) return;
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  if (spec.kind == NormKind::layer) {
    for (const float value : values) mean += value / count;
  }
  double variance = 0;
  for (const float value : values) variance += (value - mean) * (value - mean) / count;
  const double scale = 1 / std::sqrt(variance + spec.epsilon);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float bias = spec.kind == NormKind::layer ? weights.bias[i] : 0;
    values[i] = static_cast<float>((values[i] - mean) * scale * weights.gain[i] + bias);
  }
}

std::string Norm::describe(const Spec& spec) {
  return fmt::format("{} {}", spec.columns, name_of(spec.norm.kind));
}

void Norm::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.input.rows; ++row) {
    std::vector values(args.input.row<float>(row), args.input.row<float>(row) + spec.columns);
    normalize(spec.norm, args.weights, values);
    for (int i = 0; i < spec.columns; ++i) set(args.output, row, i, values[i]);
  }
}

}  // namespace keel::ops
