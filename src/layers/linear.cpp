#include "layers/linear.h"

#include <algorithm>
#include <utility>

#include "checkpoint/sources.h"

namespace keel::layers {
namespace {

WeightSpec weight_of(const Loader& load, const Linear::Spec& spec) {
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
  weight.takes_order = !spec.arrange_inputs && !spec.arrange_values &&
                       std::ranges::all_of(weight.parts, [&](const TensorSpec& part) {
                         return std::ranges::equal(load.tensors().column_order(part),
                                                   load.tensors().column_order(weight.parts[0]));
                       });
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

// A gate and its up projection must stay together.
std::vector<Linear::Spec> runs_of(const Loader& load, const Linear::Spec& spec) {
  if (spec.epilogue == ops::Epilogue::swiglu) return {spec};
  const auto alone = [&](const Linear::Part& part) {
    Linear::Spec own = spec;
    own.parts = {part};
    return own;
  };
  const auto are_alike = [&](const Linear::Spec& first, const Linear::Spec& second) {
    const WeightSpec a = weight_of(load, first);
    const WeightSpec b = weight_of(load, second);
    return load.format_for(a) == load.format_for(b) &&
           std::ranges::equal(load.column_order(a, 0), load.column_order(b, 0));
  };
  std::vector<Linear::Spec> runs{alone(spec.parts.at(0))};
  for (const Linear::Part& part : std::span(spec.parts).subspan(1)) {
    Linear::Spec next = alone(part);
    if (are_alike(runs.back(), next)) {
      runs.back().parts.push_back(part);
      continue;
    }
    next.arrange_outputs = nullptr;
    if (std::exchange(next.keeps_norm, false)) next.norm = {};
    runs.push_back(std::move(next));
  }
  return runs;
}

}  // namespace

Linear::Run Linear::load_run(Loader& load, const Spec& spec) {
  const WeightSpec stored = weight_of(load, spec);
  const std::span order = load.column_order(stored, 0);
  const Weight& weight = load.projection(stored);
  const bool has_bias = spec.bias && !std::ranges::all_of(spec.parts, &Part::unbiased);
  return {&weight, has_bias ? load.vector(bias_of(spec)) : Vector(),
          order.empty() ? Vector() : load.indices(order),
          load.select<ops::Linear>({
              .weight = weight.shape,
              .served = load.precision().served,
              .norm = spec.norm.spec(),
              .has_bias = has_bias,
              .epilogue = spec.epilogue,
              .output = spec.epilogue == ops::Epilogue::add || spec.float_output
                            ? DType::f32
                            : load.activation_dtype(),
              .keeps_norm = spec.keeps_norm,
              .reorders = !order.empty(),
          })};
}

Linear::Linear(Loader& load, const Spec& spec) : norm_(spec.norm) {
  for (const Spec& run : runs_of(load, spec)) {
    outputs_ += runs_.emplace_back(load_run(load, run)).op.spec().output_columns();
  }
}

void Linear::operator()(const Step& step, Matrix input, Matrix output, Matrix normed) const {
  const ops::Batch& batch = step.batch;
  int first = 0;
  for (const auto& [weight, bias, order, op] : runs_) {
    const Weight* next = weight->next;
    const int columns = op.spec().output_columns();
    op({weight->data, bias.data(),
        op.spec().norm.kind != ops::NormKind::none ? norm_.weights() : ops::NormWeights{},
        input.top(batch.rows), output.top(batch.rows).slice_columns(first, columns),
        batch.decode_rows,
        next != nullptr ? ops::NextWeight{next->data, next->shape} : ops::NextWeight{},
        normed.top(first == 0 ? std::min(normed.rows, batch.rows) : 0), order.indices()});
    first += columns;
  }
}

}  // namespace keel::layers
