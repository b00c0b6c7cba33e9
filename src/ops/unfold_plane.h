#pragma once

#include <string>
#include <string_view>

#include "base/size.h"
#include "ops/by_rows.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Puts the 3 by 3 neighbours of a pixel side by side, which makes a convolution a Linear. A matrix
// has a row for each pixel. Those outside the picture are zeros, as are columns after the last tap.
struct UnfoldPlane : ByRows<UnfoldPlane> {
  static constexpr std::string_view kName = "unfold_plane";
  static constexpr int kRowsAtOnce = 32;
  static constexpr int kSide = 3;
  static constexpr int kTaps = kSide * kSide;

  enum class Scaling {
    none,
    halves,   // a stride of 2, with zeros only on the right and below
    doubles,  // each pixel first becomes four
  };

  struct Spec {
    int channels = 0;
    Scaling scaling = Scaling::none;

    KEEL_HOST_DEVICE int scaled(int side) const {
      if (scaling == Scaling::none) return side;
      return scaling == Scaling::halves ? side / 2 : 2 * side;
    }

    // Along one axis, the input's place for one of an output's taps. It may lie outside.
    KEEL_HOST_DEVICE int place_of(int output, int tap) const {
      if (scaling == Scaling::none) return output + tap - 1;
      return scaling == Scaling::halves ? 2 * output + tap : (output + tap + 1) / 2 - 1;
    }
  };

  struct Args {
    Matrix input;  // fp32, with the lines that are needed
    Size size;     // of the whole input
    int first_line;
    int first_pixel;  // of the whole output
    Matrix output;    // in the activation type

    int rows() const { return output.rows; }
  };

  // Null for zeros.
  KEEL_HOST_DEVICE static const float* source_of(const Spec& spec, const Args& args, int row,
                                                 int tap) {
    const int width = spec.scaled(args.size.width);
    const int y = spec.place_of((args.first_pixel + row) / width, tap / kSide);
    const int x = spec.place_of((args.first_pixel + row) % width, tap % kSide);
    if (tap >= kTaps || y < 0 || y >= args.size.height || x < 0 || x >= args.size.width)
      return nullptr;
    return args.input.row<float>((y - args.first_line) * args.size.width + x);
  }

  static std::string describe(const Spec&) { return "pixels"; }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
