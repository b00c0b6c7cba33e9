#pragma once

#include "checkpoint/config.h"
#include "layers/signal_convolution.h"
#include "media/audio/speaker_mel.h"
#include "ops/activate.h"
#include "ops/moments.h"

namespace keel::models::qwen_tts {

// ECAPA-TDNN, which makes one row of a clip that tells who speaks in it.
class SpeakerEncoder {
 public:
  SpeakerEncoder(layers::Loader& load, const Config& config, int outputs, int sample_rate,
                 int most_samples);

  // Waits for the device.
  std::vector<float> operator()(std::span<const float> samples) const;

 private:
  static constexpr int kHop = 256;

  using Convolution = layers::SignalConvolution;

  struct Shape {
    explicit Shape(const Config& config);

    std::vector<int> channels, taps, dilations;
    int bins, splits, squeezed, attending;
  };

  struct Block {
    Convolution enter;
    std::vector<Convolution> chain;  // for each split but the first
    Convolution leave;
    Convolution squeeze;
    Convolution excite;
  };

  Block block_of(layers::Loader& load, int index) const;
  void rectify(const Convolution& convolve, const layers::Signals& signals, Matrix input,
               Matrix output) const;
  void run(const Block& block, const layers::Signals& signals, Matrix input, Matrix output) const;
  void pool(const layers::Signals& signals, Matrix rows) const;

  Shape shape_;
  int outputs_;
  int max_rows_;
  media::SpeakerMel<1024, kHop> mel_;
  Convolution first_;
  std::vector<Block> blocks_;
  Convolution join_, attend_, weigh_, last_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::Moments> measure_;
  layers::SignalPort port_;
  layers::SignalPort one_port_;
  layers::SignalBuffer joined_, wide_, left_, right_, moments_, small_;
};

}  // namespace keel::models::qwen_tts
