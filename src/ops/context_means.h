#pragma once

#include <string>
#include <string_view>
#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// A row for each run of one signal's rows: the mean of that run, plus the mean of all. The last run
// may be short. All is fp32.
struct ContextMeans : ByRows<ContextMeans> {
  static constexpr std::string_view kName = "context_means";
  static constexpr int kRowsAtOnce = 1;

  struct Spec {};

  struct Args {
    Matrix input;
    int run;
    Matrix output;

    KEEL_HOST_DEVICE int rows() const { return output.rows; }
  };

  KEEL_HOST_DEVICE static void compute(const Args& args, int row, int column) {
    const auto mean = [&](int first, int most) {
      const int count = most < args.input.rows - first ? most : args.input.rows - first;
      float sum = 0;
      for (int i = 0; i < count; ++i) sum += args.input.row<float>(first + i)[column];
      return sum / static_cast<float>(count);
    };
    args.output.row<float>(row)[column] = mean(0, args.input.rows) + mean(row * args.run, args.run);
  }

  static std::string describe(const Spec&) { return "runs"; }
  static void twin_row(const Spec&, const Args& args, int row) {
    for (int column = 0; column < args.output.columns; ++column) compute(args, row, column);
  }
};

}  // namespace keel::ops
