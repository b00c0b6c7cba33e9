#pragma once

#include "ops/streams.h"

namespace keel::ops {

// A block's input: the sum of the streams, each times its weight for reading, or if there are
// gates, each value times the sigmoid of its own.
struct StreamRead : ByRows<StreamRead> {
  static constexpr std::string_view kName = "stream_read";

  struct Spec {
    Streams streams;
    bool gated = false;
  };

  // The first three are fp32 or in the activation type.
  struct Args {
    Matrix streams;
    Matrix gates;
    Matrix output;
    const StreamWeights* weights;
    Matrix cleared;  // fp32; it is filled with zeros, for the block to add to

    int rows() const { return streams.rows; }
  };

  static std::string describe(const Spec& spec) {
    return spec.streams.name() + (spec.gated ? " +gate" : "");
  }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
