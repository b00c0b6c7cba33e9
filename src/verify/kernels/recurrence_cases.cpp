// The order of values in a slot is the backend's own, so a second step shows what the first kept.

#include "base/rounding.h"
#include "ops/delta_rule.h"
#include "ops/shift.h"
#include "verify/kernels/checker.h"
#include "verify/kernels/step.h"

namespace keel::verify {
namespace {

using ops::DeltaRule;
using ops::Shift;

std::array<Pieces, 2> two_steps(ops::Lane lane) {
  const int rows = lane == ops::Lane::decode ? 1 : ops::kChunkTokens;
  const int more = lane == ops::Lane::decode ? 1 : 7;
  return {Pieces{{{0, rows}, {0, rows}}}, Pieces{{{rows, more}, {rows, 1}}}};
}

ops::Slots fresh_slots(Workspace& space, std::size_t bytes) {
  const std::size_t stride = round_up(bytes, 256);
  return {space.zeros(kSequences * stride), stride};
}

void check_delta_rule(Checker& checker, DType served) {
  const DeltaRule::Spec spec{1, 2, 128, 128, 4, 0, 1e-6F, served, checker.activations(served)};
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const DeltaRule::Weights weights{space.floats(spec.channels() * spec.taps, -0.8F, 0.8F),
                                     space.floats(spec.value_heads, 0.01F, 0.2F),
                                     space.floats(spec.value_heads, -1, 1),
                                     space.floats(spec.value_size, 0.5F, 1.5F)};
    const ops::Slots slots = fresh_slots(space, spec.slot_bytes());
    const int inputs = spec.channels() + spec.value_columns();
    Outcome outcome;
    for (const Pieces& pieces : two_steps(lane)) {
      const ops::Batch batch = make_batch(space, pieces, lane);
      // One projection gives both the inputs and the gates.
      const Matrix rows = space.matrix(spec.kept, batch.rows, inputs + 64, 2);
      const Matrix output = space.reserve(spec.kept, batch.rows, spec.value_columns());
      launch({batch, rows.slice_columns(0, inputs),
              rows.slice_columns(inputs, 2 * spec.value_heads), output, weights, slots});
      outcome.add(space.get(output));
    }
    return outcome;
  };
  // A chunked kernel rounds between several products in a row.
  checker.check<DeltaRule>(spec, 2 * rounding_of(served), trial);
}

void check_shift(Checker& checker) {
  const Shift::Spec spec{.columns = 64, .max_drafts = 2};
  const auto trial = [&](Workspace& space, ops::Lane lane, const auto& launch) {
    const ops::Slots slots = fresh_slots(space, spec.slot_bytes());
    Outcome outcome;
    for (const Pieces& pieces : two_steps(lane)) {
      const ops::Batch batch = make_batch(space, pieces, lane);
      const Matrix output = space.reserve(DType::f32, batch.rows, spec.columns);
      launch({batch, space.matrix(DType::f32, batch.rows, spec.columns), output, slots});
      outcome.add(space.get(output));
    }
    return outcome;
  };
  checker.check<Shift>(spec, rounding_of(DType::f32), trial);
}

}  // namespace

void check_recurrences(Checker& checker) {
  for (const DType served : kServedTypes) check_delta_rule(checker, served);
  check_shift(checker);
}

}  // namespace keel::verify
