#include "ops/activate.h"

namespace keel::ops {

void Activate::twin_row(const Spec&, const Args& args, int row) {
  const Args own = args;  // which no store can change
  for (int column = 0; column < own.output.columns; ++column) apply(own, row, column);
}

}  // namespace keel::ops
