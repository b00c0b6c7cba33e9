#pragma once

#include <cmath>

#include "ops/keep.h"

namespace keel::ops {

// output += silu(a causal convolution of each column, over positions `dilation` apart). All is
// fp32.
struct DilatedConvolution : ByRows<DilatedConvolution> {
  static constexpr std::string_view kName = "dilated_convolution";

  struct Spec {
    int columns = 0;
    int taps = 0;
    int dilation = 0;
  };

  struct Args {
    Batch batch;
    RecentRows inputs;
    const float* taps;  // for each column, from the oldest input to the newest
    Matrix output;

    int rows() const { return batch.rows; }
  };

  KEEL_HOST_DEVICE static void add(const Spec& spec, const Args& args, int row, int column) {
    if (args.batch.row_segments[row] == kPaddingRow) return;
    const Segment& segment = args.batch.segments[args.batch.row_segments[row]];
    float sum = 0;
    for (int tap = 0; tap < spec.taps; ++tap) {
      const int position = args.batch.positions[row] - (spec.taps - 1 - tap) * spec.dilation;
      if (position < 0) continue;
      const auto* input = reinterpret_cast<const float*>(args.inputs.at(segment, position));
      sum = fmaf(args.taps[column * spec.taps + tap], input[column], sum);
    }
    args.output.row<float>(row)[column] += sum / (1 + expf(-sum));
  }

  static std::string describe(const Spec& spec);
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
