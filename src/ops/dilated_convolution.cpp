#include "ops/dilated_convolution.h"

#include <fmt/core.h>

namespace keel::ops {

std::string DilatedConvolution::describe(const Spec& spec) {
  return fmt::format("{}, {} taps {} apart", spec.columns, spec.taps, spec.dilation);
}

void DilatedConvolution::twin_row(const Spec& spec, const Args& args, int row) {
  for (int column = 0; column < spec.columns; ++column) add(spec, args, row, column);
}

}  // namespace keel::ops
