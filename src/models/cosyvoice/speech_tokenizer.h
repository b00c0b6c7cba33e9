#pragma once

#include "layers/encoder.h"
#include "layers/mlp.h"
#include "layers/signal_convolution.h"
#include "media/audio/log_mel.h"
#include "ops/filter_columns.h"

namespace keel::models::cosyvoice {

// Turns a clip into the tokens that the token model would draw for it.
class SpeechTokenizer {
 public:
  explicit SpeechTokenizer(layers::Loader& load);

  // Of 16 kHz sound. Waits for the device.
  std::vector<Token> operator()(std::span<const float> samples) const;

 private:
  // Beside attention, it adds a filtered copy of the values.
  struct Block {
    layers::Linear values;
    layers::Vector filter;
    layers::FullAttention attend;
    layers::Mlp mlp;
  };

  Block read_block(layers::Loader& load, int index) const;
  void embed(std::span<const float> samples, Matrix residual) const;

  int hidden_;
  media::LogMel mel_;
  layers::SignalConvolution first_, second_;
  std::vector<Block> blocks_;
  layers::Linear digits_of_;
  layers::Vector angles_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::FilterColumns> filter_;
  layers::FlatBatchMemory memory_;
  layers::SignalPort port_;
  layers::SignalBuffer features_, inner_;
};

}  // namespace keel::models::cosyvoice
