#pragma once

#include <string>

#include "layers/signals.h"
#include "ops/keep_signal.h"
#include "ops/linear.h"
#include "ops/unfold.h"

namespace keel::layers {

// A convolution along signals of any length, which it keeps. It unfolds a slab of rows at a time,
// and multiplies those.
class SignalConvolution {
 public:
  enum class Kind {
    plain,
    linear,      // one tap, stored as a matrix
    depthwise,   // each output reads only the input of its number
    transposed,  // it gives `stride` rows for each
    strided,     // it gives a row for each `stride`. Its last tap meets the stride's last row
  };

  struct Spec {
    std::string name;  // without ".weight". Weight normalization is folded in
    int inputs = 0;
    int outputs = 0;
    int taps = 1;
    int dilation = 1;
    Kind kind = Kind::plain;
    int stride = 1;
    bool bias = true;
    float slope = 1;    // of a leaky ReLU before it
    float scale = 1;    // of its result
    bool adds = false;  // to what the output holds
    Range kept{0, outputs};
    bool reverses_inputs = false;
    bool reverses_outputs = false;
    std::vector<float> scales;  // of each output, beside `scale`; or empty
    bool is_causal = false;
    bool mirrors = false;  // these two are as for Unfold
    int start = 0;
    // For a causal one that takes signals in pieces: the values in a slot, to which it adds its
    // own.
    std::size_t* slot_values = nullptr;
    // The taps before a row, or before a stride's first, where the kind does not tell.
    std::optional<int> before;
    std::vector<float> filter;  // these two stand in for the checkpoint's, if they are not empty
    std::vector<float> biases;
    bool is_fp32 = false;  // whatever type is served
  };

  SignalConvolution(Loader& load, const Spec& spec);

  // In the order in which PyTorch keeps it, for a caller that makes another `filter` of it.
  static std::vector<float> read_filter(Loader& load, const Spec& spec);

  // How far it reads either way, in rows of its input.
  int reach() const {
    const ops::Unfold::Spec& spec = unfold_.spec();
    return std::max(spec.before, spec.taps - 1 - spec.before) * spec.dilation;
  }

  // Both are fp32, and apart. A transposed one's output has no gap between rows, nor has a
  // strided one's input, whose signals are given at the output's rate.
  void operator()(const Signals& signals, Matrix input, Matrix output) const;

 private:
  ops::Planned<ops::Unfold> unfold_;
  const Weight* weight_;
  Vector bias_;
  ops::Planned<ops::Linear> multiply_;
  Matrix slab_;
  int stride_;
  bool is_strided_;
  std::optional<ops::Planned<ops::KeepSignal>> keep_;
  std::size_t first_kept_ = 0;  // in a slot
};

}  // namespace keel::layers
