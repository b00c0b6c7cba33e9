#pragma once

#include "layers/plane_convolution.h"
#include "layers/signal_convolution.h"
#include "media/audio/kaldi_bank.h"
#include "ops/activate.h"
#include "ops/context_means.h"
#include "ops/moments.h"

namespace keel::models::cosyvoice {

// CAM++, which tells who speaks in a clip.
class SpeakerEncoder {
 public:
  explicit SpeakerEncoder(layers::Loader& load);

  int outputs() const { return static_cast<int>(last_norm_.size()) / 2; }
  // A unit vector, of 16 kHz sound. Waits for the device.
  std::vector<float> operator()(std::span<const float> samples) const;

 private:
  using Convolution = layers::SignalConvolution;

  // Of the head, which takes the features as a picture with a line for each moment.
  struct PlaneBlock {
    layers::PlaneConvolution first, second;
    std::optional<layers::PlaneConvolution> shortcut;  // if it halves the bins
  };
  // A batch norm, a ReLU and a linear.
  struct Transit {
    int inputs;
    layers::Vector norm;
    Convolution linear;
  };
  // Appends channels, which a gate scales by their context.
  struct DenseLayer {
    Transit narrow;
    Convolution local, squeeze, gate;
  };
  struct DenseBlock {
    std::vector<DenseLayer> layers;
    Transit halve;
  };

  DenseBlock read_block(layers::Loader& load, int number, int layers, int dilation);
  Matrix run_head(const std::vector<float>& features) const;
  void run_transit(const Transit& transit, const layers::Signals& signals, Matrix input,
                   Matrix output) const;
  void run_layer(const DenseLayer& layer, const layers::Signals& signals, Matrix all) const;
  void rectify(Matrix input, Matrix output) const;
  std::vector<float> embed(std::vector<float> moments, int rows) const;

  media::KaldiBank bank_;
  int first_channels_;
  int inner_;
  int growth_;
  int channels_;  // after the blocks that have been read
  int widest_ = 0;
  layers::PlaneConvolution head_start_, head_end_;
  std::vector<PlaneBlock> head_;
  Convolution enter_;
  std::vector<DenseBlock> blocks_;
  std::vector<float> last_weight_, last_norm_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::ContextMeans> pool_;
  ops::Planned<ops::Moments> measure_;
  layers::SignalPort port_;
  std::array<float*, 3> planes_{};  // the blocks use them too
  layers::SignalBuffer narrowed_, means_, squeezed_, gates_;
};

}  // namespace keel::models::cosyvoice
