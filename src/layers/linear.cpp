#include "layers/linear.h"

namespace keel::layers {
namespace {

WeightSpec weight_of(const Linear::Spec& spec) {
  WeightSpec weight{{}, spec.sharding, spec.epilogue == ops::Epilogue::swiglu};
  for (const auto& [name, outputs] : spec.parts) {
    weight.parts.push_back({name + ".weight", outputs, spec.inputs, TensorRole::projection,
                            spec.transposed, spec.stays_float, spec.stored_shape});
  }
  weight.arrange = [&spec](WeightSource source) {
    if (spec.arrange_inputs) source = spec.arrange_inputs(std::move(source));
    return spec.arrange_outputs ? spec.arrange_outputs(std::move(source)) : source;
  };
  return weight;
}

WeightSpec bias_of(const Linear::Spec& spec) {
  WeightSpec bias{{},
                  spec.sharding == Sharding::columns ? Sharding::none : spec.sharding,
                  spec.epilogue == ops::Epilogue::swiglu,
                  spec.arrange_outputs};
  for (const auto& [name, outputs] : spec.parts) {
    bias.parts.push_back({name + ".bias", outputs, 1, TensorRole::bias});
  }
  return bias;
}

}  // namespace

Linear::Linear(Loader& load, const Spec& spec)
    : norm_(spec.norm),
      weight_(&load.matrix(weight_of(spec))),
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
      })) {}

WeightFormat Linear::format_for(const Loader& load, const Spec& spec) {
  return load.format_for(weight_of(spec));
}

void Linear::operator()(const Step& step, Matrix input, Matrix output) const {
  const ops::Batch& batch = step.batch;
  op_({weight_->data, bias_.data(), norm_.weights(), input.top(batch.rows), output.top(batch.rows),
       batch.decode_rows});
}

}  // namespace keel::layers
