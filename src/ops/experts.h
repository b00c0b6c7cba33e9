#pragma once

#include <string>

#include "base/rounding.h"
#include "ops/linear.h"
#include "ops/route.h"

namespace keel::ops {

// In a stack, each expert's rows are filled up with zeros to a multiple of this, so that every
// backend can pack the stack as one weight and still find an expert at the start of a tile.
inline constexpr int kExpertRows = 128;

// output += weight * down(swiglu(up(input))) for each of a row's choices, in their order.
// A choice of an expert that is not in this stack adds nothing.
struct Experts {
  static constexpr std::string_view kName = "experts";

  struct Spec {
    int first_expert = 0;
    int experts = 0;
    int choices = 0;  // for each row; they are distinct
    int hidden = 0;
    int inner = 0;  // a multiple of kGateRun
    WeightFormat up_format = WeightFormat::f32;
    WeightFormat down_format = WeightFormat::f32;
    // As for Linear. A kernel may also round an expert's inner values and its output to it.
    DType served = DType::f32;
    bool reorders = false;           // as for Linear, but only `up`, and each expert in its own way
    bool eight_bit_prompts = false;  // as for Linear, in both projections
    GateLimit limit;

    // One expert's weights, with the zeros. `up` is interleaved as for Epilogue::swiglu.
    KEEL_HOST_DEVICE WeightShape up() const {
      return {up_format, round_up(2 * inner, kExpertRows), hidden};
    }
    KEEL_HOST_DEVICE WeightShape down() const {
      return {down_format, round_up(hidden, kExpertRows), inner};
    }
    KEEL_HOST_DEVICE bool holds(int expert) const {
      return expert >= first_expert && expert < first_expert + experts;
    }
  };

  struct Args {
    const void* up;  // these two are stacks
    const void* down;
    const Choice* choices;
    Matrix input;                          // in the activation type
    Matrix output;                         // fp32
    const std::int32_t* orders = nullptr;  // one expert's after another
    int decode_rows = 0;
    int row_choices = 0;  // the spec's, for only()
  };

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);

  static int rows_in(const Args& args, Lane lane);
  static Args only(const Args& args, Lane lane);
};

}  // namespace keel::ops
