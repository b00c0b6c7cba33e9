#pragma once

#include "layers/signal_convolution.h"
#include "layers/signal_streams.h"
#include "models/qwen_speech/codec_shape.h"
#include "models/speaking/code_search.h"
#include "ops/activate.h"
#include "ops/gather.h"

namespace keel::models::qwen_tts {

// The codec's encoder, which is Mimi's: it turns a clip into the frames that the talker would draw.
class ClipCoder {
 public:
  ClipCoder(layers::Loader& load, const Config& config, const qwen_speech::CodecShape& codec,
            int most_samples);

  // One frame after another. Waits for the device.
  std::vector<Token> operator()(std::span<const float> samples);

 private:
  using Convolution = layers::SignalConvolution;

  struct Level {
    int channels;
    int inner;
    int stride;
    std::vector<std::array<Convolution, 2>> blocks;
    Convolution downsample;
  };

  Convolution causal(layers::Loader& load, Convolution::Spec spec);
  std::vector<Level> read_levels(layers::Loader& load, const Config& config);
  void read_codebooks(layers::Loader& load);
  void encode_piece(std::span<const float> samples, int first_frame);
  void quantize(const layers::Signals& signals, Matrix frames, Token* codes) const;

  Device& device_;
  int groups_;
  int codes_;
  int frame_samples_;
  int most_frames_;
  int width_;  // of a codebook's entries
  qwen_speech::WindowedShape shape_;
  std::size_t slot_values_ = 0;
  int layers_ = 0;  // so far, which numbers their tensors
  Convolution first_;
  std::vector<Level> levels_;
  Convolution last_;
  layers::CausalStack transformer_;
  layers::SignalStreams stream_;
  Convolution halve_;
  std::array<Convolution, 2> projections_;  // for the first group, and for the others
  std::vector<speaking::CodeSearch::Codebook> codebooks_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::Gather> gather_;
  speaking::CodeSearch search_;
  layers::SignalPort port_;
  layers::SignalBuffer rows_, inner_, activated_, transformed_;
  std::int32_t* picks_;
  Token* found_;
};

}  // namespace keel::models::qwen_tts
