#pragma once

#include "models/vits/parts.h"

namespace keel::models::vits {

// Turns frames that were drawn from the prior into those that the vocoder reads. The channels are
// reversed before each coupling. Here they stay where they are, and its weights are reversed.
class PriorFlow {
 public:
  PriorFlow(Loader& load, const Shape& shape, int max_rows);

  // In frames, either way.
  int reach() const;
  bool leaves_channels_reversed() const { return couplings_.size() % 2 == 1; }

  void operator()(const VoicedPort& port, const Signals& signals, Matrix frames) const;

 private:
  struct WaveLayer {
    Convolution gates;
    VoiceInput voice;
    Convolution output;  // adds to the states and to the skipped sum, or to that alone
  };

  struct Coupling {
    Convolution first;
    std::vector<WaveLayer> layers;
    Convolution last;
  };

  int hidden_;
  std::vector<Coupling> couplings_;
  ops::Planned<ops::Activate> activate_;
  SignalBuffer states_;  // and the skipped sum beside them
  SignalBuffer gates_;
};

}  // namespace keel::models::vits
