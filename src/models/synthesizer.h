#pragma once

#include <memory>

#include "checkpoint/checkpoint.h"
#include "layers/loader.h"
#include "state/speech_model.h"

namespace keel::models {

// A speech model that owns its memory, once it has been given what the loader made.
class Synthesizer : public SpeechModel {
 public:
  // Whether it is expected to leave a tensor of its checkpoint unused.
  virtual bool leaves_out(std::string_view tensor) const = 0;

  void adopt(std::unique_ptr<layers::Resources> resources) { resources_ = std::move(resources); }

 private:
  std::unique_ptr<layers::Resources> resources_;
};

using SpeechBuilder = std::unique_ptr<Synthesizer> (*)(const Checkpoint&, layers::Loader&,
                                                       const SpeechLimits&);

}  // namespace keel::models
