#include "ops/shift.h"

#include "ops/noise.h"
#include "script.h"

namespace keel::test {
namespace {

using ops::Shift;

float input_of(int sequence, int position, int column) {
  return Random(ops::noise_key(column, sequence, position)).between(-1, 1);
}

// Sequence 0 loses each number of drafts in turn. Sequence 1 loses all of its rows, which is how a
// row comes to be run twice, first of all at position 0.
Script rewinding_script(int drafts, int long_rows) {
  const Turn in_vain{1, 1 + drafts, drafts, 1 + drafts};
  Script script;
  script.step({in_vain}, {{0, long_rows}, {2, 2}}).step({{0}}, {{1, 1}, {2, long_rows}});
  for (int rejected = 0; rejected <= drafts; ++rejected) {
    script.step({{2}, {0, 1 + drafts, drafts, rejected}, in_vain}).step({{1, 1 + rejected}});
  }
  return script.step({{0, long_rows, drafts, drafts}, {1}}).step({{0}, {2, 2}});
}

TEST_P(Kernels, ShiftGivesThePositionBefore) {
  const bool small = rig.size() == Size::small;
  for (const Shift::Spec spec : {Shift::Spec{5, 0}, {64, 2}, {small ? 37 : 5120, 8}}) {
    const Script script = rewinding_script(spec.max_drafts, small ? 13 : 70);
    rig.for_each_kernel<Shift>(spec, [&](const ops::Kernel<Shift>& kernel, ops::Lane) {
      const std::vector<Table> outputs = script.play(
          rig.backend(), {DType::f32, spec.columns, spec.columns, spec.slot_bytes(), input_of},
          [&](const ops::Batch& batch, ops::Slots slots, Matrix input, Matrix output) {
            rig.launch(kernel, spec, batch.rows)({batch, input, output, slots});
          });
      for (int sequence = 0; sequence < std::ssize(outputs); ++sequence) {
        SCOPED_TRACE(testing::Message() << "sequence " << sequence);
        Table expected(DType::f32, outputs[sequence].rows(), spec.columns);
        expected.fill([&](int position, int column) {
          return position == 0 ? 0 : input_of(sequence, position - 1, column);
        });
        expect_same_bits(outputs[sequence], expected, 0);
      }
    });
  }
  rig.expect_coverage<Shift>({{5120, 2}});
}

}  // namespace
}  // namespace keel::test
