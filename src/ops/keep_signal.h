#pragma once

#include <string>
#include <string_view>

#include "ops/by_rows.h"
#include "ops/row_span.h"
#include "tensor/matrix.h"

namespace keel::ops {

// Puts the last rows of each piece of a signal into its ring, once an Unfold has read that.
struct KeepSignal : ByRows<KeepSignal> {
  static constexpr std::string_view kName = "keep_signal";
  static constexpr int kRowsAtOnce = 64;

  struct Spec {};

  struct Args {
    Matrix input;  // these three are as for Unfold
    const RowSpan* spans;
    int rate;
    SignalPast past;

    // Only so many at the end of each spanned row can be among the last.
    KEEL_HOST_DEVICE int candidates() const { return rate < past.rows ? rate : past.rows; }
    KEEL_HOST_DEVICE int rows() const { return input.rows / rate * candidates(); }
  };

  KEEL_HOST_DEVICE static void keep(const Args& args, int candidate, int column) {
    const int spanned = candidate / args.candidates();
    const RowSpan span = args.spans[spanned];
    const int row = (spanned + 1) * args.rate - 1 - candidate % args.candidates();
    if (row < span.end * args.rate - args.past.rows) return;
    const int position = (span.position - span.first) * args.rate + row;
    args.past.row(span.slot, position, args.input.columns)[column] =
        args.input.row<float>(row)[column];
  }

  static std::string describe(const Spec&) { return "rows"; }
  static void twin_row(const Spec&, const Args& args, int row) {
    for (int column = 0; column < args.input.columns; ++column) keep(args, row, column);
  }
};

}  // namespace keel::ops
