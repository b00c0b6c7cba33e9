#pragma once

#include <cstdint>
#include <string>

#include "ops/weight.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Looks up rows of a packed weight, so that a tied output head needs no second copy.
struct Embed {
  static constexpr std::string_view kName = "embed";

  struct Spec {
    WeightShape table;
    bool accumulate = false;  // add to `output` rather than replace it
  };

  struct Args {
    const void* table;
    const std::int32_t* ids;        // a negative one, as from a draw that failed, is taken for 0
    Matrix output;                  // fp32
    const float* scales = nullptr;  // a factor for each id, or none
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
