#pragma once

#include <map>

#include "ops/delta_rule.h"
#include "script.h"

namespace keel::test {

struct DeltaRuleCase {
  Size size;
  DType served;
  int key_heads;
  int value_heads;
  int key_size;
  int value_size;
  int taps;
  int max_drafts;
};

// Random weights, and endless random sequences. Heads range from the slowest decay to the fastest,
// and odd sequences repeat nearly the same key.
class DeltaRuleProblem {
 public:
  DeltaRuleProblem(ops::Backend& backend, const DeltaRuleCase& shape);

  // Each sequence's outputs.
  std::vector<Table> play(const Script& script, const Launch<ops::DeltaRule>& launch);
  void check(const std::vector<Table>& outputs);

  const ops::DeltaRule::Spec spec;

 private:
  int input_columns() const { return spec.channels() + spec.value_columns(); }
  // The inputs, the gates, and NaN up to a multiple of 8.
  int all_columns() const { return round_up(input_columns() + 2 * spec.value_heads, 8); }
  float input(int sequence, int position, int column) const;

  ops::Backend& backend_;
  std::vector<float> taps_;
  std::vector<float> rate_;
  std::vector<float> rate_bias_;
  std::vector<float> gain_;
  std::map<std::pair<int, int>, Expected> expected_;  // by sequence and length
};

}  // namespace keel::test
