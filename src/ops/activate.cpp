#include "ops/activate.h"

namespace keel::ops {

void Activate::twin_row(const Spec&, const Args& args, int row) {
  const auto apply_to_row = [&](Function function, bool adds) {
    const Args own{function, args.input, args.output, args.scale, adds};
    for (int column = 0; column < own.output.columns; ++column) apply(own, row, column);
  };
  // A vocoder mostly copies and sums, and those loops vectorize only with constants.
  if (args.function != Function::identity) return apply_to_row(args.function, args.adds);
  args.adds ? apply_to_row(Function::identity, true) : apply_to_row(Function::identity, false);
}

}  // namespace keel::ops
