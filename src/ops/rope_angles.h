#pragma once

#include <cstdint>
#include <string>

#include "tensor/matrix.h"

namespace keel::ops {

// The rotations of a step's rows, computed once for all layers. Output row r holds `pairs`
// cosines and then `pairs` sines of positions[r] * frequencies[i], each times `magnitude`.
// The product is rounded to fp32 first, as transformers does.
struct RopeAngles {
  static constexpr std::string_view kName = "rope_angles";

  struct Spec {
    int pairs = 0;
    float magnitude = 1;
  };

  struct Args {
    const float* frequencies;
    const std::int32_t* positions;
    Matrix output;  // fp32
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.pairs) + " pairs"; }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
