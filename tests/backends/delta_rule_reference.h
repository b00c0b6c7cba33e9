#pragma once

#include "ops/delta_rule.h"
#include "table.h"

namespace keel::test {

// The delta rule with no state: each output as a sum over all the positions before it. That is
// another way to the twin's result, and its terms show how far rounding can move it.
//
// `rows` is one sequence from its start: the op's inputs, with the gates after them. A kernel may
// round whatever it multiplies to `rounded`.
Expected unroll_delta_rule(const ops::DeltaRule::Spec& spec, const ops::DeltaRule::Weights& weights,
                           const Table& rows, DType rounded);

}  // namespace keel::test
