#pragma once

#include <cmath>
#include <numbers>
#include <optional>

#include "layers/embedding.h"
#include "layers/norm.h"
#include "layers/signal_convolution.h"
#include "models/vits/shape.h"
#include "ops/activate.h"
#include "ops/noise.h"

// What both of VITS's stages use.
namespace keel::models::vits {

using Convolution = layers::SignalConvolution;
using Function = ops::Activate::Function;
using layers::Loader;
using layers::SignalBuffer;
using layers::Signals;

class LayerNorm {
 public:
  LayerNorm(Loader& load, const std::string& name, int width, float epsilon)
      : norm_(load, name, {ops::NormKind::layer, epsilon}, width),
        op_(load.select<ops::Norm>({norm_.spec(), width})) {}

  void operator()(Matrix rows) const { op_({norm_.weights(), rows, rows}); }

 private:
  layers::Norm norm_;
  ops::Planned<ops::Norm> op_;
};

// Adds a projection of each row's voice. With a single voice it does nothing.
class VoiceInput {
 public:
  VoiceInput(Loader& load, const Shape& shape, Convolution::Spec spec) : size_(shape.voice_size) {
    spec.inputs = size_;
    spec.adds = true;
    if (size_ > 0) project_.emplace(load, spec);
  }

  void operator()(const Signals& signals, const SignalBuffer& voices, Matrix output) const {
    if (project_) (*project_)(signals, voices(signals, size_), output);
  }

 private:
  int size_;
  std::optional<Convolution> project_;
};

// A stage's way to the device, with each row's voice embedded.
class VoicedPort : public layers::SignalPort {
 public:
  // `table` is null for a single voice.
  VoicedPort(Loader& load, const std::string& name, int max_rows, const layers::Weight* table)
      : SignalPort(load, name, max_rows),
        size_(table != nullptr ? table->shape.columns : 1),
        embedded_(load, name + " embedded voices", max_rows, size_) {
    if (table != nullptr) embed_.emplace(load, *table);
  }

  Signals open(std::span<const Stage::Work> pass) const {
    const Signals signals = lay_out(pass);
    if (embed_) (*embed_)(voices(), embedded_(signals, size_));
    return signals;
  }

  const SignalBuffer& embedded_voices() const { return embedded_; }

 private:
  int size_;
  SignalBuffer embedded_;
  std::optional<layers::Embedding> embed_;
};

enum class Draw { duration, latent };

// A function of the request's seed and of the place alone.
inline float normal_noise(const Stage::Work& work, Draw draw, int row, int column) {
  const std::uint64_t key = ops::noise_key(
      ops::mix(work.conditioning->seed, static_cast<int>(draw)), work.input.number, row);
  return ops::normal_noise(key, column);
}

}  // namespace keel::models::vits
