#pragma once

#include "ops/streams.h"

namespace keel::ops {

// Brings the streams up to date, and may then norm them for the next block.
struct StreamWrite : ByRows<StreamWrite> {
  static constexpr std::string_view kName = "stream_write";

  enum class Change {
    none,
    spread,  // all become the first
    add,     // each gets `block` times its weight
    mix,     // the same, once they have been mixed
  };

  struct Spec {
    Streams streams;
    float epsilon = 0;
    bool norms_apart = true;  // otherwise one RMS norm spans all streams, with no gain
  };

  struct Args {
    Matrix streams;  // these two are fp32
    Matrix block;
    Change change;
    const StreamWeights* weights;
    const float* gain;  // for all columns
    // If it has rows, in the activation type. Streams that are normed apart are over their count.
    Matrix normed;

    int rows() const { return streams.rows; }
  };

  static std::string describe(const Spec& spec) {
    return spec.streams.name() + (spec.norms_apart ? "" : " as one");
  }
  static void twin_row(const Spec& spec, const Args& args, int row);
};

}  // namespace keel::ops
