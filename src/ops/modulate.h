#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// What a diffusion transformer does between two of its blocks:
//   residual += gate * rows
//   rows = layernorm(residual) * (1 + scale) + shift
struct Modulate : ByRows<Modulate> {
  static constexpr std::string_view kName = "modulate";
  static constexpr int kRowsAtOnce = 8;

  struct Spec {
    int columns = 0;
    float epsilon = 0;
  };

  // Every row starts at a multiple of four values.
  struct Args {
    Matrix residual;            // fp32
    Matrix passing;             // the rows, in the activation type
    const std::int32_t* picks;  // for each row, its own of the next three, which are fp32
    Matrix gates;               // if it has no rows, nothing is added
    Matrix scales;
    Matrix shifts;

    int rows() const { return residual.rows; }
  };

  static std::string describe(const Spec& spec) { return std::to_string(spec.columns); }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
