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

ops::DeltaRule::Spec as_served(const Loader& load, ops::DeltaRule::Spec rule,
                               const Share::Heads& own) {
  rule.key_heads = own.keys.count;
  rule.value_heads = own.readers.count;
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

// The rows of q, k and v that these heads have, with `each` rows for a channel.
std::vector<Range> channels_of(const ops::DeltaRule::Spec& rule, const Share::Heads& own,
                               int each) {
  const Range keys = own.keys.times(rule.key_size);
  return {keys.times(each), keys.after(rule.key_columns()).times(each),
          own.readers.times(rule.value_size).after(2 * rule.key_columns()).times(each)};
}

Linear::Spec input_projection(const Share& share, const DeltaNet::Spec& spec,
                              const Share::Heads& own) {
  Linear::Spec projection{.norm = spec.norm,
                          .inputs = spec.hidden,
                          .parts = {{spec.prefix + "in_proj_qkv", spec.rule.channels()},
                                    {spec.prefix + "in_proj_z", spec.rule.value_columns()},
                                    {spec.prefix + "in_proj_b", spec.rule.value_heads},
                                    {spec.prefix + "in_proj_a", spec.rule.value_heads}}};
  if (share.is_whole()) return projection;
  projection.parts[0].kept = channels_of(spec.rule, own, 1);
  projection.parts[1].kept = {own.readers.times(spec.rule.value_size)};
  projection.parts[2].kept = projection.parts[3].kept = {own.readers};
  return projection;
}

Linear::Spec output_projection(const Share& share, const DeltaNet::Spec& spec,
                               const Share::Heads& own) {
  Linear::Spec projection{.inputs = spec.rule.value_columns(),
                          .parts = {{spec.prefix + "out_proj", spec.hidden}},
                          .epilogue = ops::Epilogue::add};
  if (!share.is_whole()) projection.keep_inputs(share, own.readers.times(spec.rule.value_size));
  return projection;
}

}  // namespace

DeltaNet::DeltaNet(Loader& load, const Spec& spec)
    : DeltaNet(load, spec,
               load.share().of_heads(spec.rule.value_heads, spec.rule.key_heads, "DeltaNet")) {}

DeltaNet::DeltaNet(Loader& load, const Spec& spec, const Share::Heads& own)
    : project_(load, input_projection(load.share(), spec, own)),
      taps_(load.vector({{taps_of(spec)}, {channels_of(spec.rule, own, spec.rule.taps)}})),
      rate_(load.vector({.parts = {for_each_head(spec, "A_log", kLogRates)},
                         .kept_rows = {{own.readers}},
                         .arrange = exponentials})),
      rate_bias_(load.vector({{for_each_head(spec, "dt_bias", kRateBiases)}, {{own.readers}}})),
      gain_(load.vector(
          {{{spec.prefix + "norm.weight", spec.rule.value_size, 1, TensorRole::gain}}})),
      rule_(load.select<ops::DeltaRule>(as_served(load, spec.rule, own))),
      output_(load, output_projection(load.share(), spec, own)),
      slot_(load.declare({StateKind::slot, rule_.spec().slot_bytes()})),
      projected_(
          load.rows("delta inputs",
                    round_up(input_columns(rule_.spec()) + 2 * own.readers.count, kColumnMultiple),
                    load.activation_dtype())),
      mixed_(load.rows("attended", output_.inputs(), load.activation_dtype())) {}

void DeltaNet::operator()(const Step& step, Matrix input, Matrix output) const {
  const Matrix projected = projected_.top(step.batch.rows);
  const Matrix inputs = projected.slice_columns(0, input_columns(rule_.spec()));
  const Matrix gates = projected.slice_columns(inputs.columns, 2 * rule_.spec().value_heads);
  const Matrix mixed = mixed_.top(step.batch.rows);
  project_(step, input, projected);
  rule_({.batch = step.batch,
         .inputs = inputs,
         .gates = gates,
         .output = mixed,
         .weights = {taps_.data(), rate_.data(), rate_bias_.data(), gain_.data()},
         .slots = {step.state(slot_).base, step.state(slot_).stride}});
  output_(step, mixed, output);
}

}  // namespace keel::layers
