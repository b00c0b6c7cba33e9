#pragma once

#include "layers/batch_port.h"
#include "layers/causal_stack.h"
#include "layers/signals.h"

namespace keel::layers {

// Signals that come in pieces. Each has a slot, which keeps what its causal convolutions and its
// windowed attention look back at, so the cuts change no bit.
class SignalStreams {
 public:
  struct Spec {
    std::string name;
    int slots = 1;
    int max_rows = 0;  // of a pass
    int longest_piece = 0;
    int longest_signal = 0;
    int window = 0;
    int attended_rate = 1;        // attention's rows for each of the signal's
    std::size_t slot_values = 0;  // as the convolutions have counted them
  };

  struct Piece {
    int slot;
    int position;
    int rows;
  };

  struct Pass {
    Signals signals;
    ops::Batch batch;
  };

  // It reserves the pages of `attending`.
  SignalStreams(Loader& load, const Spec& spec, CausalStack& attending);

  // Queues the uploads. The device must be done with the last pass.
  Pass lay_out(std::span<const Piece> pieces);

 private:
  Device* device_;
  Spec spec_;
  int slot_pages_;
  BatchPort port_;
  std::vector<ops::RowSpan> spans_;
  ops::RowSpan* sent_spans_;
  float* rings_;
};

}  // namespace keel::layers
