#pragma once

#include <memory>

#include "models/vits/parts.h"

namespace keel::models::vits {

class DurationPredictor {
 public:
  virtual ~DurationPredictor() = default;

  // The logarithm of each symbol's frames. It may change `states`.
  virtual std::vector<float> predict(std::span<const Stage::Work> pass, const VoicedPort& port,
                                     const Signals& signals, Matrix states) const = 0;
};

std::unique_ptr<DurationPredictor> build_durations(Loader& load, const Shape& shape, int max_rows);

}  // namespace keel::models::vits
