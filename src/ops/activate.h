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
  };

  struct Spec {};

  struct Args {
    Function function;
    Matrix input;
    Matrix output;
    float scale = 1;
    bool adds = false;  // to what the output holds

    int rows() const { return output.rows; }
  };

  KEEL_HOST_DEVICE static void apply(const Args& args, int row, int column) {
    const float* input = args.input.row<float>(row) + column;
    float value = *input;
    switch (args.function) {
      case Function::identity: break;
      case Function::relu: value = value < 0 ? 0 : value; break;
      case Function::gelu: value *= 0.5F * (1 + erff(value / std::numbers::sqrt2_v<float>)); break;
      case Function::tanh: value = tanhf(value); break;
      case Function::gated: value = tanhf(value) / (1 + expf(-input[args.output.columns])); break;
    }
    float& output = args.output.row<float>(row)[column];
    output = args.adds ? output + args.scale * value : args.scale * value;
  }

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
