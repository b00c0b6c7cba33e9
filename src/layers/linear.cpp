#include "layers/linear.h"

#include <algorithm>

#include "checkpoint/sources.h"

namespace keel::layers {
namespace {

WeightSpec weight_of(const Linear::Spec& spec) {
  WeightSpec weight{{}, spec.sharding, spec.epilogue == ops::Epilogue::swiglu};
  for (const Linear::Part& part : spec.parts) {
    weight.parts.push_back({part.name + ".weight", part.outputs, spec.inputs,
                            TensorRole::projection, spec.transposed, spec.stays_float,
                            spec.stored_shape});
  }
  weight.arrange = [&spec](WeightSource source) {
    if (spec.arrange_inputs) source = spec.arrange_inputs(std::move(source));
    return spec.arrange_outputs ? spec.arrange_outputs(std::move(source)) : source;
  };
  weight.arrange_values = spec.arrange_values;
  return weight;
}

WeightSource zeros(int rows) {
  return {WeightFormat::f32, rows, 1, [](int, int count, std::byte* into) {
            std::fill_n(into, sizeof(float) * count, std::byte{0});
          }};
}

// Puts zeros in for the parts that have no bias.
WeightSource fill_gaps(const std::vector<Linear::Part>& parts, const WeightSource& stored) {
  std::vector<WeightSource> pieces;
  int taken = 0;
  for (const Linear::Part& part : parts) {
    pieces.push_back(part.unbiased ? zeros(part.outputs) : slice_rows(stored, taken, part.outputs));
    if (!part.unbiased) taken += part.outputs;
  }
  return concatenate(std::move(pieces));
}

WeightSpec bias_of(const Linear::Spec& spec) {
  WeightSpec bias{{},
                  spec.sharding == Sharding::columns ? Sharding::none : spec.sharding,
                  spec.epilogue == ops::Epilogue::swiglu};
  for (const auto& [name, outputs, unbiased] : spec.parts) {
    if (!unbiased) bias.parts.push_back({name + ".bias", outputs, 1, TensorRole::bias});
  }
  bias.arrange = [&spec, has_gaps = bias.parts.size() < spec.parts.size()](WeightSource source) {
    if (has_gaps) source = fill_gaps(spec.parts, source);
    return spec.arrange_outputs ? spec.arrange_outputs(std::move(source)) : source;
  };
  return bias;
}

}  // namespace

Linear::Linear(Loader& load, const Spec& spec)
    : norm_(spec.norm),
      weight_(&load.projection(weight_of(spec))),
      bias_(spec.bias ? load.vector(bias_of(spec)) : Vector()),
      op_(load.select<ops::Linear>({
          .weight = weight_->shape,
          .served = load.precision().served,
          .norm = norm_.spec(),
          .has_bias = spec.bias,
          .epilogue = spec.epilogue,
          .output = spec.epilogue == ops::Epilogue::add || spec.float_output
                        ? DType::f32
                        : load.activation_dtype(),
          .keeps_norm = spec.keeps_norm,
      })) {}

WeightFormat Linear::format_for(const Loader& load, const Spec& spec) {
  return load.format_for(weight_of(spec));
}

void Linear::operator()(const Step& step, Matrix input, Matrix output, Matrix normed) const {
  const ops::Batch& batch = step.batch;
  const Weight* next = weight_->next;
  op_({weight_->data, bias_.data(), norm_.weights(), input.top(batch.rows), output.top(batch.rows),
       batch.decode_rows,
       next != nullptr ? ops::NextWeight{next->data, next->shape} : ops::NextWeight{},
       normed.top(std::min(normed.rows, batch.rows))});
}

}  // namespace keel::layers
