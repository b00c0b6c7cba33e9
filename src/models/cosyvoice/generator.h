#pragma once

#include "layers/signal_convolution.h"
#include "ops/activate.h"
#include "ops/gather.h"

namespace keel::models::cosyvoice {

// The networks of the causal HiFT vocoder. Each of their signals must end in a spare row of zeros,
// since a spectrum has one row more than its hops.
class Generator {
 public:
  // The mel rows that a sample depends on after its own.
  static constexpr int kRowsAhead = 5;

  explicit Generator(layers::Loader& load);
  // Call it once.
  void reserve(layers::Loader& load, int max_rows);

  // The same before its own.
  int reach() const { return reach_; }

  // A column, whose magnitudes are the pitches in hertz.
  Matrix pitches(const layers::Signals& signals, Matrix mel) const;
  // The spectrum of the sound, from the source's. `late` picks the row before each of the
  // spectrum's.
  Matrix operator()(const layers::Signals& signals, Matrix mel, Matrix source,
                    const std::int32_t* late) const;

 private:
  using Convolution = layers::SignalConvolution;

  struct Snaked {
    layers::Vector snake;
    Convolution convolve;
  };
  // Pairs, of which the second adds to the block's input.
  using Block = std::vector<Snaked>;
  struct Level {
    int stride;
    int channels;
    Convolution upsample;
    Convolution narrow_source;
    Block source;
    std::vector<Block> blocks;
  };

  static Block read_block(layers::Loader& load, const std::string& root, int channels, int taps);
  Level read_level(layers::Loader& load, int index, int rate) const;
  Matrix buffer(int number, const layers::Signals& signals, int columns) const;
  void run_block(const Block& block, const layers::Signals& signals, Matrix rows) const;

  int channels_;
  int pitch_channels_;
  std::vector<Convolution> pitch_;
  Convolution first_;
  std::vector<Level> levels_;
  Convolution last_;
  int reach_;
  ops::Planned<ops::Activate> activate_;
  ops::Planned<ops::Gather> gather_;
  std::vector<layers::SignalBuffer> buffers_;
};

}  // namespace keel::models::cosyvoice
