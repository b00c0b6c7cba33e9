#pragma once

#include <string>

#include "layers/linear.h"
#include "ops/stream_gates.h"
#include "ops/stream_read.h"
#include "ops/stream_write.h"

namespace keel::layers {

// How one block reads a residual of several streams, and writes to it. The write is left pending,
// so that the next connection can make it in the same pass as its own norm.
class HyperConnection {
 public:
  using Pending = ops::StreamWrite::Change;

  struct Spec {
    std::string prefix;  // of its tensors' names
    ops::Streams streams;
    float norm_epsilon = 0;
    // With a rank it is Flash-Next's kind, which gates each value, and else DeepSeek's mHC.
    int rank = 0;
    int rounds = 0;
    float epsilon = 0;
    bool writes = true;  // the one before the output head only reads
  };

  HyperConnection(Loader& load, const Spec& spec);

  // The rows for the block. They are in the activation type if it is gated and writes, and
  // otherwise fp32.
  Matrix read(const Step& step, Matrix streams, Pending pending) const;

  // The same for rows of any lane, with the kernels of one, as the output head needs.
  Matrix collapse(Matrix streams) const {
    return read({{.rows = streams.rows, .decode_rows = streams.rows}}, streams, Pending::none);
  }

  // Calls block(input, output), which adds to an output of zeros.
  void around(const Step& step, Matrix streams, Pending& pending,
              FunctionRef<void(Matrix, Matrix)> block) const;

  // Makes the pending write now, whichever connection left it.
  void settle(const Step& step, Matrix streams, Pending& pending) const;

 private:
  ops::Planned<ops::StreamWrite> write_;
  ops::Planned<ops::StreamGates> weigh_;
  ops::Planned<ops::StreamRead> read_;
  Linear project_;
  Matrix logits_;
  ops::StreamWeights* weights_;
  Matrix normed_;
  Matrix input_;
  Matrix output_;
  Vector scales_;  // these two are mHC's
  Vector bias_;
  Vector gain_;  // and the rest the gated kind's
  std::optional<Linear> expand_;
  Matrix inner_;
  Matrix gates_;
};

}  // namespace keel::layers
