#pragma once

#include "layers/norm.h"
#include "layers/signal_convolution.h"
#include "models/qwen_speech/codec_shape.h"
#include "ops/activate.h"

namespace keel::models::qwen_speech {

// The codec's causal convolutions, from a row for each frame to a row for each sample.
class Vocoder {
 public:
  // It counts what it keeps of a stream in `slot_values`.
  Vocoder(layers::Loader& load, const CodecShape& shape, int max_frames, std::size_t& slot_values);

  // How many frames back a sample depends on.
  int reach() const;
  // At a signal's start, which are no part of it.
  int lost_samples() const { return lost_rows_; }

  Matrix operator()(layers::Signals signals, Matrix frames) const;

 private:
  using Convolution = layers::SignalConvolution;

  struct ConvNext {
    int rate;
    Convolution upsample;
    Convolution mix;
    layers::Norm norm;
    Convolution widen;
    Convolution narrow;
  };

  // A snake's constants, and the convolution after it.
  struct Snaked {
    layers::Vector snake;
    Convolution convolve;
  };

  struct Level {
    int rate;
    Snaked upsample;
    std::vector<std::array<Snaked, 2>> units;
  };

  Convolution causal(layers::Loader& load, Convolution::Spec spec) const;
  Snaked snaked(layers::Loader& load, const std::string& snake, Convolution::Spec spec) const;
  ConvNext conv_next(layers::Loader& load, const CodecShape& shape, int index) const;
  Level level_of(layers::Loader& load, const CodecShape& shape, int index);
  void run(const Snaked& step, const layers::Signals& signals, Matrix input, Matrix output) const;

  std::size_t* slot_values_;  // while it is built
  int lost_rows_ = 0;
  int first_channels_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::Norm> normalize_;
  std::vector<ConvNext> conv_nexts_;
  std::optional<Convolution> first_;
  std::vector<Level> levels_;
  std::optional<Snaked> last_;
  layers::SignalBuffer rows_;
  layers::SignalBuffer inner_;
  layers::SignalBuffer activated_;
};

}  // namespace keel::models::qwen_speech
