#include "layers/signal_convolution.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"

namespace keel::layers {
namespace {

using Filter = SignalConvolution::Spec;
using enum SignalConvolution::Kind;

// A step's worth of rows this wide fits the slab. Wider ones go fewer at a time.
constexpr int kSlabColumns = 1024;
// Tensor cores, which take only 16-bit inputs, want this.
constexpr int kUnfoldedMultiple = 64;

int padding_of(const Filter& spec) { return (spec.taps - spec.stride) / 2; }

ops::Unfold::Spec unfolding_of(const Filter& spec) {
  if (spec.kind != transposed)
    return {spec.inputs, spec.taps, spec.dilation, (spec.taps - 1) / 2, spec.slope};
  const int before = (spec.taps - 1 - padding_of(spec)) / spec.stride;
  const int after = (spec.stride - 1 + padding_of(spec)) / spec.stride;
  return {spec.inputs, before + 1 + after, 1, before, spec.slope};
}

std::vector<float> read_shaped(Loader& load, const std::string& name,
                               const std::vector<int>& shape) {
  int columns = 1;
  for (const int size : std::span(shape).subspan(1)) columns = checked_mul(columns, size, name);
  return load.read({.name = name, .rows = shape[0], .columns = columns, .shape = shape});
}

std::vector<float> read_filter(Loader& load, const Filter& spec) {
  std::vector<int> shape{spec.outputs, spec.kind == depthwise ? 1 : spec.inputs, spec.taps};
  if (spec.kind == transposed) std::swap(shape[0], shape[1]);
  if (spec.kind == linear) shape.pop_back();
  const bool is_old = load.tensors().contains(spec.name + ".weight_v");
  const std::string pair = spec.name + (is_old ? ".weight_" : ".parametrizations.weight.original");
  const std::string directions = pair + (is_old ? "v" : "1");
  if (!load.tensors().contains(directions)) return read_shaped(load, spec.name + ".weight", shape);
  std::vector values = read_shaped(load, directions, shape);
  const std::vector lengths = read_shaped(load, pair + (is_old ? "g" : "0"), {shape[0], 1, 1});
  const std::size_t each = values.size() / lengths.size();
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const std::span row = std::span(values).subspan(i * each, each);
    double squares = 0;
    for (const double value : row) squares += value * value;
    for (float& value : row) value *= static_cast<float>(lengths[i] / std::sqrt(squares));
  }
  return values;
}

int stored_output(const Filter& spec, int row) {
  const int output = row % spec.kept.count;
  return spec.kept.first + (spec.reverses_outputs ? spec.kept.count - 1 - output : output);
}

// A row for each output of each phase of the stride, and a column for each input of each tap.
const Weight& load_filter(Loader& load, const Filter& spec) {
  const std::vector stored = read_filter(load, spec);
  const ops::Unfold::Spec unfolding = unfolding_of(spec);
  const int used = checked_mul(unfolding.taps, spec.inputs, spec.name);
  const int columns = round_up(used, load.activation_dtype() == DType::f32 ? 1 : kUnfoldedMultiple);
  const int rows = checked_mul(spec.stride, spec.kept.count, spec.name);
  std::vector<float> values(checked_mul(rows, columns, spec.name));
  for (int row = 0; row < rows; ++row) {
    const std::size_t output = stored_output(spec, row);
    for (int column = 0; column < used; ++column) {
      const int place = column % spec.inputs;
      const std::size_t input = spec.reverses_inputs ? spec.inputs - 1 - place : place;
      int tap = column / spec.inputs;
      if (spec.kind == transposed)
        tap = row / spec.kept.count + padding_of(spec) + (unfolding.before - tap) * spec.stride;
      if (tap < 0 || tap >= spec.taps || (spec.kind == depthwise && input != output)) continue;
      const std::size_t pair = spec.kind == transposed  ? input * spec.outputs + output
                               : spec.kind == depthwise ? output
                                                        : output * spec.inputs + input;
      values[row * columns + column] = spec.scale * stored[pair * spec.taps + tap];
    }
  }
  return load.computed_matrix(std::move(values), columns, spec.name);
}

Vector load_filter_bias(Loader& load, const Filter& spec) {
  if (!spec.bias) return {};
  const std::vector stored = load.read({spec.name + ".bias", spec.outputs, 1, TensorRole::bias});
  std::vector<float> values(spec.stride * spec.kept.count);
  for (int row = 0; row < std::ssize(values); ++row)
    values[row] = spec.scale * stored[stored_output(spec, row)];
  return load.constants(std::move(values));
}

Matrix slab_for(Loader& load, int columns) {
  Matrix slab = load.rows("unfolded", kSlabColumns, load.activation_dtype());
  slab.rows = static_cast<int>(std::min<long>(slab.rows, long{slab.rows} * kSlabColumns / columns));
  require(slab.rows > 0, "--max-num-batched-tokens is too low for a convolution of {} inputs",
          columns);
  slab.columns = slab.stride = columns;
  return slab;
}

}  // namespace

SignalConvolution::SignalConvolution(Loader& load, const Spec& spec)
    : unfold_(load.select<ops::Unfold>(unfolding_of(spec))),
      weight_(&load_filter(load, spec)),
      bias_(load_filter_bias(load, spec)),
      multiply_(load.select<ops::Linear>(
          {.weight = weight_->shape,
           .served = load.precision().served,
           .has_bias = spec.bias,
           .epilogue = spec.adds ? ops::Epilogue::add : ops::Epilogue::none})),
      slab_(slab_for(load, weight_->shape.columns)),
      stride_(spec.stride) {}

void SignalConvolution::operator()(const Signals& signals, Matrix input, Matrix output) const {
  output.stride *= stride_;
  output.columns = weight_->shape.rows;
  for (int first = 0; first < signals.rows(); first += slab_.rows) {
    const Matrix slab = slab_.top(std::min(slab_.rows, signals.rows() - first));
    unfold_({input, signals.spans, signals.rate, first, slab});
    multiply_({.weight = weight_->data,
               .bias = bias_.data(),
               .input = slab,
               .output = output.slice_rows(first, slab.rows)});
  }
}

}  // namespace keel::layers
