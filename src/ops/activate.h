#pragma once

#include <cmath>
#include <numbers>
#include <string>

#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// output = scale * function(input), value by value and in fp32. The two may be the same.
struct Activate : ByRows<Activate> {
  static constexpr std::string_view kName = "activate";
  static constexpr int kRowsAtOnce = 32;

  enum class Function {
    identity,
    relu,
    gelu,
    tanh,
    gated,  // tanh of the input's first half, times the sigmoid of its second
    silu,
    elu,
    snake,    // x + b * sin(pi * a * x)^2, where `by_column` has every a and then every b
    excited,  // x * sigmoid(by_column), which has a row for each `run` of the input's
    mish,
    scaled_relu,  // relu(a * x + b), with `by_column` as for snake
    // Real parts and then imaginary ones, of exp(first half) at the angle sin(second half). The
    // output is another matrix.
    polar,
  };

  struct Spec {};

  struct Args {
    Function function;
    Matrix input;
    Matrix output;
    float scale = 1;
    bool adds = false;  // to what the output holds
    const float* by_column = nullptr;
    int run = INT32_MAX;

    int rows() const { return output.rows; }
  };

  // sin(pi * x) but for its sign, by a series that vectorizes.
  KEEL_HOST_DEVICE static float folded_sine(float x) {
    constexpr float kRounder = 0x1.8p23F;
    const float near = x - (x + kRounder - kRounder);
    const float s = near * near;
    const float tail = -0.59926453F + s * (0.08214589F - s * 0.00737043F);
    return near * (std::numbers::pi_v<float> + s * (-5.16771278F + s * (2.55016404F + s * tail)));
  }

  KEEL_HOST_DEVICE static float polar_of(const float* row, int half, int column) {
    constexpr float kLargestMagnitude = 100;
    const float magnitude = expf(row[column % half]);
    const float angle = sinf(row[half + column % half]);
    return (magnitude > kLargestMagnitude ? kLargestMagnitude : magnitude) *
           (column < half ? cosf(angle) : sinf(angle));
  }

  // Of `x`, which is the input at that place.
  KEEL_HOST_DEVICE static float function_of(const Args& args, float x, int row, int column) {
    const int second = args.output.columns + column;
    switch (args.function) {
      case Function::identity: break;
      case Function::relu: return x < 0 ? 0 : x;
      case Function::gelu: return x * (0.5F * (1 + erff(x / std::numbers::sqrt2_v<float>)));
      case Function::tanh: return tanhf(x);
      case Function::gated: return tanhf(x) / (1 + expf(-args.input.row<float>(row)[second]));
      case Function::silu: return x / (1 + expf(-x));
      case Function::elu: return x < 0 ? expf(x) - 1 : x;
      case Function::snake: {
        const float sine = folded_sine(x * args.by_column[column]);
        return x + args.by_column[second] * (sine * sine);
      }
      case Function::excited:
        return x / (1 + expf(-args.by_column[row / args.run * args.output.columns + column]));
      case Function::mish: return x * tanhf(log1pf(expf(x)));
      case Function::scaled_relu: {
        const float scaled = x * args.by_column[column] + args.by_column[second];
        return scaled < 0 ? 0 : scaled;
      }
      case Function::polar:
        return polar_of(args.input.row<float>(row), args.output.columns / 2, column);
    }
    return x;
  }

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
