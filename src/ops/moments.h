#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// The mean and the deviation of each column of one signal, in fp32.
struct Moments : ByRows<Moments> {
  static constexpr std::string_view kName = "moments";
  static constexpr int kRowsAtOnce = 16;
  static constexpr float kLeastVariance = 1e-12F;

  struct Spec {};

  struct Args {
    Matrix input;
    Matrix logits;  // each value weighs their softmax over its column. With no rows, all are alike
    float* output;  // all the means, and then the deviations

    KEEL_HOST_DEVICE int rows() const { return input.columns; }
  };

  KEEL_HOST_DEVICE static void measure(const Args& args, int column) {
    float largest = -INFINITY;
    for (int row = 0; row < args.logits.rows; ++row)
      largest = fmaxf(largest, args.logits.row<float>(row)[column]);
    const auto weight = [&](int row) {
      return args.logits.rows > 0 ? expf(args.logits.row<float>(row)[column] - largest) : 1;
    };
    float total = 0;
    float sum = 0;
    for (int row = 0; row < args.input.rows; ++row) {
      total += weight(row);
      sum += weight(row) * args.input.row<float>(row)[column];
    }
    const float mean = sum / total;
    float squares = 0;
    for (int row = 0; row < args.input.rows; ++row) {
      const float distance = args.input.row<float>(row)[column] - mean;
      squares += weight(row) * distance * distance;
    }
    args.output[column] = mean;
    args.output[args.input.columns + column] = sqrtf(fmaxf(squares / total, kLeastVariance));
  }

  static std::string describe(const Spec&) { return "columns"; }
  static void twin_row(const Spec&, const Args& args, int column) { measure(args, column); }
};

}  // namespace keel::ops
