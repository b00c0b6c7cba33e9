#pragma once

#include <string>
#include <vector>

#include "state/stage.h"

namespace keel {

// Stages that turn packets of a sentence's symbols into packets of samples.
class SpeechModel {
 public:
  struct Info {
    int sample_rate = 0;
    int vocabulary = 0;
    int voices = 1;
  };

  virtual ~SpeechModel() = default;

  virtual Info info() const = 0;
  virtual std::vector<Stage*> stages() = 0;
};

}  // namespace keel
