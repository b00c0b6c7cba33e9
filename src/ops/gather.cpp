#include "ops/gather.h"

#include <algorithm>

namespace keel::ops {

void Gather::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.output.rows; ++row) {
    std::copy_n(args.input.row<float>(args.indices[row]), spec.columns,
                args.output.row<float>(row));
  }
}

}  // namespace keel::ops
