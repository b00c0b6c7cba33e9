#pragma once

#include "layers/signal_convolution.h"
#include "layers/signal_streams.h"
#include "models/moss/shape.h"

namespace keel::models::moss {

// A projection that a checkpoint leaves out where it would keep the width. `order` is of its inputs
// in the encoder, and of its outputs in the decoder.
layers::SignalConvolution ordered_projection(layers::Loader& load,
                                             layers::SignalConvolution::Spec spec,
                                             std::span<const int> order = {},
                                             bool orders_outputs = false);

// Half of the codec. It takes pieces of several signals at once, and each piece attends to its own
// signal alone, whatever their lengths.
class Ladder {
 public:
  using Piece = layers::SignalStreams::Piece;  // in frames

  Ladder(layers::Loader& load, const LadderShape& shape, bool decodes, int slots,
         int longest_piece);

  int longest_piece() const { return longest_piece_; }
  int max_frames() const { return max_frames_; }

  // Starts a pass. The device must be done with the last one.
  layers::Signals lay_out(std::span<const Piece> pieces);
  // For the caller to fill and, after the pass, to read. It has a row for each frame.
  Matrix rows(int columns) const { return rows_(passes_[0].signals, columns); }
  void operator()() const;

 private:
  struct Rung {
    int rate, inputs, hidden, outputs;
    layers::SignalConvolution enter;
    layers::CausalStack stack;
    layers::SignalConvolution leave;
  };

  int max_frames_;
  int longest_piece_;
  std::vector<Rung> rungs_;  // in the order in which they run
  std::vector<layers::SignalStreams> streams_;
  std::vector<layers::SignalStreams::Pass> passes_;
  layers::SignalBuffer rows_, hidden_;
};

}  // namespace keel::models::moss
