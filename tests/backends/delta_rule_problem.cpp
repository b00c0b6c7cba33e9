#include "delta_rule_problem.h"

#include <cmath>

#include "delta_rule_reference.h"
#include "ops/noise.h"

namespace keel::test {

using ops::DeltaRule;

DeltaRuleProblem::DeltaRuleProblem(ops::Backend& backend, const DeltaRuleCase& shape)
    : spec{shape.key_heads,
           shape.value_heads,
           shape.key_size,
           shape.value_size,
           shape.taps,
           shape.max_drafts,
           1e-6F,
           shape.served,
           backend.activation_dtype(shape.served)},
      backend_(backend) {
  Random random(shape.key_size + shape.value_heads);
  taps_ = random.floats(spec.channels() * spec.taps, -0.8F, 0.8F);
  constexpr float kRates[] = {0.001F, 16, 0.05F, 1, 0.01F};
  for (int head = 0; head < spec.value_heads; ++head) rate_.push_back(kRates[head % 5]);
  rate_bias_ = random.floats(spec.value_heads, -2, 1);
  gain_ = random.floats(spec.value_size, 0.5F, 1.5F);
}

float DeltaRuleProblem::input(int sequence, int position, int column) const {
  const float value = Random(ops::noise_key(column, sequence, position)).between(-2, 2);
  const int gate = column - input_columns();
  if (gate >= 2 * spec.value_heads) return NAN;
  // Now and then a gate is so far out that a plain exp() overflows.
  if (gate >= 0) return position % 37 == 9 + gate % 7 ? std::copysign(95.0F, value) : 2 * value;
  // These make a query and a key of length zero.
  if (column < spec.channels() && position >= 40 && position < 40 + spec.taps) return 0;
  const bool repeated = sequence % 2 == 1 && column / spec.key_columns() == 1;
  return repeated ? Random(column).between(-2, 2) + value / 100 : value;
}

std::vector<Table> DeltaRuleProblem::play(const Script& script, const Launch<DeltaRule>& launch) {
  Memory memory(backend_);
  const DeltaRule::Weights weights{memory.put(taps_), memory.put(rate_), memory.put(rate_bias_),
                                   memory.put(gain_)};
  return script.play(
      backend_,
      {spec.kept, all_columns(), spec.value_columns(), spec.slot_bytes(),
       std::bind_front(&DeltaRuleProblem::input, this)},
      [&](const ops::Batch& batch, ops::Slots slots, Matrix rows, Matrix output) {
        launch({batch, rows.slice_columns(0, input_columns()),
                rows.slice_columns(input_columns(), 2 * spec.value_heads), output, weights, slots});
      });
}

void DeltaRuleProblem::check(const std::vector<Table>& outputs) {
  for (int sequence = 0; sequence < std::ssize(outputs); ++sequence) {
    SCOPED_TRACE(testing::Message() << "sequence " << sequence);
    const std::pair key(sequence, outputs[sequence].rows());
    if (!expected_.contains(key)) {
      Table rows(spec.kept, key.second, all_columns());
      rows.fill(std::bind_front(&DeltaRuleProblem::input, this, sequence));
      const DeltaRule::Weights weights{taps_.data(), rate_.data(), rate_bias_.data(), gain_.data()};
      expected_.emplace(key, unroll_delta_rule(spec, weights, rows, spec.kept));
    }
    expect_near(outputs[sequence], expected_.at(key));
  }
}

}  // namespace keel::test
