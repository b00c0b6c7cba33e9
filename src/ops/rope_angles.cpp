#include "ops/rope_angles.h"

#include <cmath>

namespace keel::ops {

void RopeAngles::twin(const Spec& spec, const Args& args) {
  for (int row = 0; row < args.output.rows; ++row) {
    auto* output = args.output.row<float>(row);
    for (int i = 0; i < spec.pairs; ++i) {
      const float angle = args.angle(spec, row, i);
      output[i] = std::cos(angle) * spec.magnitude;
      output[spec.pairs + i] = std::sin(angle) * spec.magnitude;
    }
  }
}

}  // namespace keel::ops
