#pragma once

#include <string>
#include <string_view>
#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// output += a convolution of each column of one signal, centred on the row. All is fp32.
struct FilterColumns : ByRows<FilterColumns> {
  static constexpr std::string_view kName = "filter_columns";
  static constexpr int kRowsAtOnce = 4;

  struct Spec {};

  struct Args {
    Matrix input;
    const float* weights;  // `taps` for each column
    int taps;
    Matrix output;

    KEEL_HOST_DEVICE int rows() const { return output.rows; }
  };

  KEEL_HOST_DEVICE static void compute(const Args& args, int row, int column) {
    float sum = args.output.row<float>(row)[column];
    for (int tap = 0; tap < args.taps; ++tap) {
      if (const int from = row + tap - args.taps / 2; from >= 0 && from < args.input.rows)
        sum += args.weights[column * args.taps + tap] * args.input.row<float>(from)[column];
    }
    args.output.row<float>(row)[column] = sum;
  }

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec&, const Args& args, int row) {
    for (int column = 0; column < args.output.columns; ++column) compute(args, row, column);
  }
};

}  // namespace keel::ops
