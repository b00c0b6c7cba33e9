#pragma once

#include <cstdint>
#include <string>

#include "tensor/matrix.h"

namespace keel::ops {

// Output row i is input row `indices[i]`. Both matrices are fp32.
struct Gather {
  static constexpr std::string_view kName = "gather";

  struct Spec {
    int columns = 0;
  };

  struct Args {
    Matrix input;
    const std::int32_t* indices;
    Matrix output;
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.columns); }
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
