#include "ops/activate.h"

namespace keel::ops {

void Activate::twin_row(const Spec&, const Args& args, int row) {
  const auto apply_to_row = [&](Function function, bool adds) __attribute__((always_inline)) {
    const Args own{function, args.input, args.output, args.scale, adds, args.by_column, args.run};
    const float* input = own.input.row<float>(row);
    auto* output = own.output.row<float>(row);
    for (int column = 0; column < own.output.columns; ++column) {
      const float value = own.scale * function_of(own, input[column], row, column);
      output[column] = adds ? output[column] + value : value;
    }
  };
  // A vocoder spends its time on these, and their loops vectorize only with constants.
  if (args.function == Function::snake && !args.adds) return apply_to_row(Function::snake, false);
  if (args.function != Function::identity) return apply_to_row(args.function, args.adds);
  args.adds ? apply_to_row(Function::identity, true) : apply_to_row(Function::identity, false);
}

}  // namespace keel::ops
