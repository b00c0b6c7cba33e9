#include "layers/linear.h"

#include <algorithm>
#include <utility>

#include "checkpoint/sources.h"
#include "checkpoint/trellis_sources.h"

namespace keel::layers {
namespace {

WeightSpec weight_of(const Loader& load, const Linear::Spec& spec) {
  WeightSpec weight{.gated = spec.epilogue == ops::Epilogue::swiglu,
                    .kept_columns = spec.kept_inputs};
  for (const Linear::Part& part : spec.parts) {
    weight.parts.push_back({part.name + spec.weight_suffix, part.outputs, spec.inputs,
                            TensorRole::projection, spec.transposed, spec.stays_float,
                            spec.stored_shape});
    weight.kept_rows.push_back(part.kept);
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

// Puts zeros in for the parts that have no bias.
WeightSource fill_gaps(const std::vector<Linear::Part>& parts, const WeightSource& stored) {
  std::vector<WeightSource> pieces;
  int taken = 0;
  for (const Linear::Part& part : parts) {
    pieces.push_back(part.unbiased ? zeros(part.outputs, 1)
                                   : slice_rows(stored, taken, part.outputs));
    if (!part.unbiased) taken += part.outputs;
  }
  return concatenate(std::move(pieces));
}

WeightSpec bias_of(const Linear::Spec& spec) {
  WeightSpec bias{.gated = spec.epilogue == ops::Epilogue::swiglu};
  for (const Linear::Part& part : spec.parts) {
    if (part.unbiased) continue;
    bias.parts.push_back({part.name + ".bias", part.outputs, 1, TensorRole::bias});
    bias.kept_rows.push_back(part.kept);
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
    if (load.tensors().trellis_shape(a.parts[0]) || load.tensors().trellis_shape(b.parts[0]))
      return false;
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

void Linear::add_run(Loader& load, const Spec& spec) {
  const WeightSpec stored = weight_of(load, spec);
  const std::span order = load.column_order(stored, 0);
  const Weight& weight = load.projection(stored);
  const bool has_bias = spec.bias && !std::ranges::all_of(spec.parts, &Part::unbiased);
  runs_.push_back(
      {&weight, has_bias ? load.vector(bias_of(spec)) : Vector(),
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
           .eight_bit_prompts = load.precision().has_eight_bit_prompts(weight.shape.format),
           .limit = spec.limit,
       }),
       outputs_});
  inputs_ = weight.shape.columns;
  outputs_ += runs_.back().op.spec().output_columns();
}

// Returns false unless the run is EXL3, and asks nothing that its op cannot do.
bool Linear::add_trellis_parts(Loader& load, const Spec& spec, std::vector<Trellis::Part>& to) {
  using enum ops::Epilogue;
  const std::vector<TensorSpec> parts = weight_of(load, spec).parts;
  const auto is_trellis = [&](const TensorSpec& part) {
    return load.tensors().trellis_shape(part).has_value();
  };
  if (!std::ranges::all_of(parts, is_trellis) || spec.stays_float || spec.keeps_norm ||
      spec.arrange_values || spec.norm.spec().kind == ops::NormKind::layer ||
      spec.epilogue == gelu_tanh || spec.epilogue == gelu_erf) {
    return false;
  }
  Arrange arrange_rows = spec.arrange_outputs;
  if (!spec.parts[0].kept.empty()) {
    arrange_rows = [&](WeightSource source) {
      source = keep_rows(std::move(source), spec.parts[0].kept, parts[0].rows);
      return spec.arrange_outputs ? spec.arrange_outputs(std::move(source)) : source;
    };
  }
  const std::vector<int> rows = arranged_blocks(arrange_rows, parts[0].rows, /*of_columns=*/false);
  const std::vector<int> columns =
      arranged_blocks(spec.arrange_inputs, spec.inputs, /*of_columns=*/true);
  if (rows.empty() || columns.empty()) return false;
  inputs_ = spec.arrange_inputs ? static_cast<int>(columns.size()) * kTrellisBlock : spec.inputs;
  const int outputs = arrange_rows ? static_cast<int>(rows.size()) * kTrellisBlock : parts[0].rows;
  // An up projection goes first, and its gate then multiplies it.
  for (int i = static_cast<int>(parts.size()) - 1; i >= 0; --i) {
    Spec own = spec;
    own.parts = {spec.parts[i]};
    own.epilogue = none;
    const bool has_bias = spec.bias && !own.parts[0].unbiased;
    to.push_back({{pick_blocks(load.trellis(parts[i]), rows, columns)},
                  {.inputs = inputs_,
                   .outputs = outputs,
                   .norm = spec.norm.spec(),
                   .has_bias = has_bias,
                   .epilogue = i == 0 ? spec.epilogue : none,
                   .limit = spec.limit},
                  has_bias ? load.vector(bias_of(own)) : Vector(),
                  outputs_});
  }
  outputs_ += outputs;
  return true;
}

Linear::Linear(Loader& load, const Spec& spec)
    : adaptation_(Adaptation::find(load, spec)), norm_(spec.norm), share_(spec.share) {
  std::vector<Trellis::Part> parts;
  for (const Spec& run : runs_of(load, adaptation_ ? Adaptation::remainder(spec) : spec)) {
    if (!add_trellis_parts(load, run, parts)) add_run(load, run);
    if (parts.size() == ops::TrellisSet::kMostParts)
      trellis_sets_.emplace_back(load, std::exchange(parts, {}));
  }
  if (!parts.empty()) trellis_sets_.emplace_back(load, std::move(parts));
}

void Linear::operator()(const Step& step, Matrix input, Matrix output, Matrix normed) const {
  const ops::Batch& batch = step.batch;
  input = input.top(batch.rows);
  output = output.top(batch.rows);
  if (!adaptation_) return share_.add(output, [&] { multiply(batch, input, output, normed); });
  (*adaptation_)(batch, input, output, normed,
                 [&](Matrix rows, Matrix sums) { multiply(batch, rows, sums, {}); });
}

void Linear::multiply(const ops::Batch& batch, Matrix input, Matrix output, Matrix normed) const {
  for (const auto& [weight, bias, order, op, first] : runs_) {
    const Weight* next = weight->next;
    op({weight->data, bias.data(),
        op.spec().norm.kind != ops::NormKind::none ? norm_.weights() : ops::NormWeights{}, input,
        output.slice_columns(first, op.spec().output_columns()), batch.decode_rows,
        next != nullptr ? ops::NextWeight{next->data, next->shape} : ops::NextWeight{},
        normed.top(first == 0 ? std::min(normed.rows, batch.rows) : 0), order.indices()});
  }
  for (const Trellis& set : trellis_sets_) set(norm_.weights(), input, output, batch.decode_rows);
}

}  // namespace keel::layers
