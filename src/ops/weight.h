#pragma once

#include "tensor/weight_format.h"

namespace keel::ops {

struct WeightShape {
  WeightFormat format = WeightFormat::f32;
  int rows = 0;     // outputs
  int columns = 0;  // inputs
};

}  // namespace keel::ops
