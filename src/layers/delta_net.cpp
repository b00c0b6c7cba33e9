#include "layers/delta_net.h"

#include <cmath>

#include "checkpoint/sources.h"

namespace keel::layers {
namespace {

// With these, random heads forget in anything from one token to a few thousand.
constexpr Distribution kLogRates{1, 1};
constexpr Distribution kRateBiases{-4, 2};

// b and a are a few columns, which would leave later rows off the kernels' alignment.
constexpr int kColumnMultiple = 64;

int input_columns(const ops::DeltaRule::Spec& rule) {
  return rule.channels() + rule.value_columns();
}

ops::DeltaRule::Spec as_served(const Loader& load, ops::DeltaRule::Spec rule) {
  rule.max_drafts = load.features().max_drafts;
  rule.served = load.precision().served;
  rule.kept = load.activation_dtype();
  return rule;
}

TensorSpec taps_of(const DeltaNet::Spec& spec) {
  const ops::DeltaRule::Spec& rule = spec.rule;
  return {.name = spec.prefix + "conv1d.weight",
          .rows = rule.channels() * rule.taps,
          .role = TensorRole::bias,
          .shape = {rule.channels(), 1, rule.taps},
          .typical = Distribution{0, 1 / std::sqrt(static_cast<float>(rule.taps))}};
}

TensorSpec for_each_head(const DeltaNet::Spec& spec, const char* name, Distribution typical) {
  return {.name = spec.prefix + name,
          .rows = spec.rule.value_heads,
          .role = TensorRole::bias,
          .typical = typical};
}

WeightSource exponentials(WeightSource source) {
  return map_values(std::move(source), [](float value) { return std::exp(value); });
}

Linear::Spec input_projection(const DeltaNet::Spec& spec) {
  return {.norm = spec.norm,
          .inputs = spec.hidden,
          .parts = {{spec.prefix + "in_proj_qkv", spec.rule.channels()},
                    {spec.prefix + "in_proj_z", spec.rule.value_columns()},
                    {spec.prefix + "in_proj_b", spec.rule.value_heads},
                    {spec.prefix + "in_proj_a", spec.rule.value_heads}}};
}

}  // namespace

DeltaNet::DeltaNet(Loader& load, const Spec& spec)
    : project_(load, input_projection(spec)),
      taps_(load.vector({{taps_of(spec)}})),
      rate_(load.vector(
          {.parts = {for_each_head(spec, "A_log", kLogRates)}, .arrange = exponentials})),
      rate_bias_(load.vector({{for_each_head(spec, "dt_bias", kRateBiases)}})),
      gain_(load.vector(
          {{{spec.prefix + "norm.weight", spec.rule.value_size, 1, TensorRole::gain}}})),
      rule_(load.select<ops::DeltaRule>(as_served(load, spec.rule))),
      output_(load, {.inputs = spec.rule.value_columns(),
                     .parts = {{spec.prefix + "out_proj", spec.hidden}},
                     .epilogue = ops::Epilogue::add}),
      slot_(load.declare({StateKind::slot, rule_.spec().slot_bytes()})),
      projected_(
          load.rows("delta inputs",
                    round_up(input_columns(spec.rule) + 2 * spec.rule.value_heads, kColumnMultiple),
                    load.activation_dtype())),
      mixed_(load.rows("attended", output_.inputs(), load.activation_dtype())) {}

void DeltaNet::operator()(const Step& step, Matrix residual) const {
  const Matrix projected = projected_.top(step.batch.rows);
  const Matrix inputs = projected.slice_columns(0, input_columns(rule_.spec()));
  const Matrix gates = projected.slice_columns(inputs.columns, 2 * rule_.spec().value_heads);
  const Matrix mixed = mixed_.top(step.batch.rows);
  project_(step, residual, projected);
  rule_({.batch = step.batch,
         .inputs = inputs,
         .gates = gates,
         .output = mixed,
         .weights = {taps_.data(), rate_.data(), rate_bias_.data(), gain_.data()},
         .slots = {step.state(slot_).base, step.state(slot_).stride}});
  output_(step, mixed, residual);
}

}  // namespace keel::layers
