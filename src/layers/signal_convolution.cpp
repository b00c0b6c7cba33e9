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

int padding_of(const Filter& spec) { return spec.is_causal ? 0 : (spec.taps - spec.stride) / 2; }

int phases_of(const Filter& spec) { return spec.kind == transposed ? spec.stride : 1; }

DType input_type_of(const Loader& load, const Filter& spec) {
  return spec.is_fp32 ? DType::f32 : load.activation_dtype();
}

DType served_type_of(const Loader& load, const Filter& spec) {
  return spec.is_fp32 ? DType::f32 : load.precision().served;
}

// A strided one reads whole strides, of whose first so many rows meet no tap.
int skipped_rows_of(const Filter& spec) {
  const int before = spec.before.value_or(spec.taps - spec.stride);
  return spec.kind == strided ? round_up(before, spec.stride) - before : 0;
}

ops::Unfold::Spec unfolding_of(const Filter& spec) {
  if (spec.kind == strided) {
    return {checked_mul(spec.inputs, spec.stride, spec.name),
            ceil_div(skipped_rows_of(spec) + spec.taps, spec.stride), 1,
            ceil_div(spec.before.value_or(spec.taps - spec.stride), spec.stride), spec.slope};
  }
  if (spec.kind != transposed) {
    const int before = spec.before.value_or((spec.taps - 1) / (spec.is_causal ? 1 : 2));
    return {spec.inputs, spec.taps, spec.dilation, before, spec.slope, spec.mirrors, spec.start};
  }
  const int before = (spec.taps - 1 - padding_of(spec)) / spec.stride;
  const int after = (spec.stride - 1 + padding_of(spec)) / spec.stride;
  return {spec.inputs, before + 1 + after, 1, before, spec.slope, false, spec.start};
}

std::vector<float> read_shaped(Loader& load, const std::string& name,
                               const std::vector<int>& shape) {
  int columns = 1;
  for (const int size : std::span(shape).subspan(1)) columns = checked_mul(columns, size, name);
  return load.read({.name = name, .rows = shape[0], .columns = columns, .shape = shape});
}

int stored_output(const Filter& spec, int row) {
  const int output = row % spec.kept.count;
  return spec.kept.first + (spec.reverses_outputs ? spec.kept.count - 1 - output : output);
}

float scale_of(const Filter& spec, std::size_t output) {
  return spec.scales.empty() ? spec.scale : spec.scale * spec.scales[output];
}

// Writes one output's weights for one stored tap.
void copy_tap(const Filter& spec, const std::vector<float>& stored, std::size_t output, int tap,
              float* to) {
  const float scale = scale_of(spec, output);
  const auto place = [&](std::size_t input) {
    return spec.reverses_inputs ? spec.inputs - 1 - input : input;
  };
  if (spec.kind == depthwise) {
    to[place(output)] = scale * stored[output * spec.taps + tap];
    return;
  }
  const bool is_transposed = spec.kind == transposed;
  const float* from = &stored[output * (is_transposed ? 1 : spec.inputs) * spec.taps + tap];
  const std::size_t step = std::size_t{1} * (is_transposed ? spec.outputs : 1) * spec.taps;
  for (int input = 0; input < spec.inputs; ++input) to[place(input)] = scale * from[input * step];
}

// A row for each output of each phase of the stride, and a column for each input of each tap.
const Weight& load_filter(Loader& load, const Filter& spec) {
  const std::vector stored = SignalConvolution::read_filter(load, spec);
  const ops::Unfold::Spec unfolding = unfolding_of(spec);
  const int used = checked_mul(unfolding.taps, unfolding.channels, spec.name);
  const int columns =
      round_up(used, input_type_of(load, spec) == DType::f32 ? 1 : kUnfoldedMultiple);
  const int rows = checked_mul(phases_of(spec), spec.kept.count, spec.name);
  std::vector<float> values(checked_mul(rows, columns, spec.name));
  // An output's phases go together, since they lie together in a transposed filter.
  for (int kept = 0; kept < spec.kept.count; ++kept) {
    for (int phase = 0; phase < phases_of(spec); ++phase) {
      float* row = &values[(phase * spec.kept.count + kept) * columns];
      for (int place = 0; place < used / spec.inputs; ++place) {
        const int tap = spec.kind == transposed
                            ? phase + padding_of(spec) + (unfolding.before - place) * spec.stride
                            : place - skipped_rows_of(spec);
        if (tap >= 0 && tap < spec.taps)
          copy_tap(spec, stored, stored_output(spec, kept), tap, row + place * spec.inputs);
      }
    }
  }
  return load.computed_matrix(std::move(values), columns, spec.name, served_type_of(load, spec));
}

Vector load_filter_bias(Loader& load, const Filter& spec) {
  if (!spec.bias) return {};
  const std::vector stored =
      spec.biases.empty() ? load.read({spec.name + ".bias", spec.outputs, 1, TensorRole::bias})
                          : spec.biases;
  std::vector<float> values(phases_of(spec) * spec.kept.count);
  for (int row = 0; row < std::ssize(values); ++row) {
    const int output = stored_output(spec, row);
    values[row] = scale_of(spec, output) * stored[output];
  }
  return load.constants(std::move(values));
}

Matrix slab_for(Loader& load, int columns, DType dtype) {
  Matrix slab = load.rows("unfolded", kSlabColumns, dtype);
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
           .served = served_type_of(load, spec),
           .has_bias = spec.bias,
           .epilogue = spec.adds ? ops::Epilogue::add : ops::Epilogue::none})),
      slab_(slab_for(load, weight_->shape.columns, input_type_of(load, spec))),
      stride_(spec.stride),
      is_strided_(spec.kind == strided) {
  if (spec.slot_values == nullptr || reach() == 0) return;
  keep_ = load.select<ops::KeepSignal>({});
  first_kept_ = *spec.slot_values;
  *spec.slot_values += round_up(checked_mul(reach(), unfold_.spec().channels, spec.name), 4);
}

std::vector<float> SignalConvolution::read_filter(Loader& load, const Spec& spec) {
  if (!spec.filter.empty()) return spec.filter;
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

void SignalConvolution::operator()(const Signals& signals, Matrix input, Matrix output) const {
  (is_strided_ ? input : output).stride *= stride_;
  input = input.top(signals.rows());
  input.columns = unfold_.spec().channels;
  output.columns = weight_->shape.rows;
  ops::SignalPast past;
  if (keep_) past = {signals.past.rings + first_kept_, signals.past.slot_values, reach()};
  for (int first = 0; first < signals.rows(); first += slab_.rows) {
    const Matrix slab = slab_.top(std::min(slab_.rows, signals.rows() - first));
    unfold_({input, signals.spans, signals.rate, first, slab, past});
    multiply_({.weight = weight_->data,
               .bias = bias_.data(),
               .input = slab,
               .output = output.slice_rows(first, slab.rows)});
  }
  if (keep_) (*keep_)({input, signals.spans, signals.rate, past});
}

}  // namespace keel::layers
