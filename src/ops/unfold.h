#pragma once

#include <string>

#include "ops/by_rows.h"
#include "ops/row_span.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Puts a row's neighbours side by side, which makes a convolution a Linear. Rows outside its own
// signal are zeros, as are any columns after the last tap.
struct Unfold : ByRows<Unfold> {
  static constexpr std::string_view kName = "unfold";
  static constexpr int kRowsAtOnce = 32;

  struct Spec {
    int channels = 0;
    int taps = 1;
    int dilation = 1;
    int before = 0;        // taps before the row itself
    float slope = 1;       // multiplies negative inputs
    bool mirrors = false;  // the signal's rows are mirrored at its ends, in place of the zeros
    int start = 0;         // rows at earlier positions are outside the signal
  };

  struct Args {
    Matrix input;  // fp32
    const RowSpan* spans;
    int rate;       // rows of the input for each row that the spans count
    int first_row;  // of the input, for the output's first
    Matrix output;  // in the activation type
    SignalPast past = {};

    int rows() const { return output.rows; }
  };

  // Null for zeros.
  KEEL_HOST_DEVICE static const float* source_of(const Spec& spec, const Args& args, int row,
                                                 int tap) {
    const RowSpan span = args.spans[(args.first_row + row) / args.rate];
    const int first = span.first * args.rate;
    const int end = span.end * args.rate;
    int from = args.first_row + row + (tap - spec.before) * spec.dilation;
    if (spec.mirrors && from < first) from = 2 * first - from;
    if (spec.mirrors && from >= end) from = 2 * (end - 1) - from;
    const int position = span.position * args.rate + from - first;
    if (tap >= spec.taps || position < spec.start || from >= end) return nullptr;
    return from >= first ? args.input.row<float>(from)
                         : args.past.row(span.slot, position, spec.channels);
  }

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
