#pragma once

#include <cstdint>
#include <string>

#include "tensor/matrix.h"

namespace keel::ops {

// The rotations of a step's rows, computed once for all layers. Output row r holds `pairs`
// cosines and then `pairs` sines of position * frequency, each times `magnitude`. The product is
// rounded to fp32 first, as transformers does.
struct RopeAngles {
  static constexpr std::string_view kName = "rope_angles";

  struct Spec {
    int pairs = 0;
    float magnitude = 1;
    int axes = 1;
  };

  struct Args {
    const float* frequencies;       // `pairs` for each axis; a pair's is zero on all axes but one
    const std::int32_t* positions;  // `axes` for each row
    Matrix output;                  // fp32

    KEEL_HOST_DEVICE float angle(const Spec& spec, int row, int pair) const {
      float sum = 0;
      for (int axis = 0; axis < spec.axes; ++axis) {
        sum += static_cast<float>(positions[row * spec.axes + axis]) *
               frequencies[axis * spec.pairs + pair];
      }
      return sum;
    }
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.pairs) + " pairs"; }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
