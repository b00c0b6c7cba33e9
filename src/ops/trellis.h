#pragma once

#include <algorithm>
#include <string>

#include "ops/linear.h"
#include "ops/route.h"
#include "tensor/trellis.h"

namespace keel::ops {

// A product with an EXL3 weight, or with each of a row's choices among a stack of them. Every
// weight rotates its input in its own way, so no two can be joined as a Linear's are.
//
// A pick is one choice of one row, or the row itself if there are no experts. One of an expert that
// is not in this stack does nothing.
struct Trellis {
  struct Spec {
    TrellisShape weight;
    int inputs = 0;  // the weight's, without what fills up its blocks
    int outputs = 0;
    // In float32 nothing is rounded. Otherwise a kernel may round the rotated input to this type or
    // to integers of about 10 bits or more. It may round the codebook's values to this type or to
    // multiples of 2^-12, or leave out their rounding to float16. Or it may round the input and the
    // whole weight, rotations and all, to this type.
    DType served = DType::f32;
    NormSpec norm;  // none or rms
    bool has_bias = false;
    // none: a pick's row of the output is the product.
    // swiglu: it is multiplied by silu(product).
    // add: the input has a row for each pick, and the output gets each, times its choice's weight.
    Epilogue epilogue = Epilogue::none;
    int first_expert = 0;
    int experts = 0;
    int choices = 1;  // for each row
    GateLimit limit;

    KEEL_HOST_DEVICE int input_row(int pick) const {
      return epilogue == Epilogue::add ? pick : pick / choices;
    }
    // Of how many picks each row of the output is made.
    KEEL_HOST_DEVICE int picks_in_output() const { return epilogue == Epilogue::add ? choices : 1; }
  };

  // The first three are stacks. Either matrix is fp32 or the backend's activation type.
  struct Args {
    const std::uint32_t* words;
    const float* input_scales;
    const float* output_scales;
    const float* bias;
    NormWeights norm;
    const Choice* choices;
    Matrix input;
    Matrix output;
  };

  // Which weight of the stack a pick takes, or -1.
  KEEL_HOST_DEVICE static int weight_of(const Spec& spec, const Args& args, int pick) {
    if (spec.experts == 0) return 0;
    const int index = args.choices[pick].expert - spec.first_expert;
    return index >= 0 && index < spec.experts ? index : -1;
  }

  // With experts, one of the two matrices has a row for each pick.
  static int batch_rows(const Args& args) { return std::min(args.input.rows, args.output.rows); }

  // How many rows' picks a kernel should take at once, as it keeps an input and sums for each.
  static constexpr int kMostRowsAtOnce = 512;
  static int rows_at_once(const Spec& spec);

  static std::string describe(const Spec& spec);
  static void twin(const Spec& spec, const Args& args);
};

}  // namespace keel::ops
