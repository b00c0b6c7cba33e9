#pragma once

#include "models/vits/parts.h"

namespace keel::models::vits {

// The vocoder: frames to samples.
class HifiGan {
 public:
  HifiGan(Loader& load, const Shape& shape, int max_rows, bool reverses_inputs);

  // In frames, either way.
  int reach() const;
  int frame_samples() const { return frame_samples_; }

  // A row for each sample.
  Matrix operator()(const VoicedPort& port, Signals signals, Matrix frames) const;

 private:
  // The second, if there is one, takes the first's output. The last adds to the block's rows.
  using Step = std::vector<Convolution>;
  using Block = std::vector<Step>;

  struct Level {
    int rate;
    int channels;
    Convolution upsample;
    std::vector<Block> blocks;  // whose results are averaged
  };

  static Level level_of(Loader& load, const Shape& shape, int index);
  void run_block(const Block& block, const Signals& signals, Matrix rows) const;

  int first_channels_;
  int frame_samples_ = 1;
  Convolution first_;
  VoiceInput voice_;
  std::vector<Level> levels_;
  Convolution last_;
  ops::Planned<ops::Activate> activate_;
  SignalBuffer mean_;
  SignalBuffer upsampled_;
  SignalBuffer block_;
  SignalBuffer inner_;
};

}  // namespace keel::models::vits
