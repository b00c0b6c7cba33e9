#pragma once

#include <memory>
#include <string_view>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "state/speech_model.h"

namespace keel::models {

// A speech model that owns its memory, once it has been given what the loader made.
class Synthesizer : public SpeechModel {
 public:
  void adopt(std::unique_ptr<layers::Resources> resources) { resources_ = std::move(resources); }

 private:
  std::unique_ptr<layers::Resources> resources_;
};

// Its first stage turns a sentence's symbols into frames, and its second those into samples.
std::unique_ptr<Synthesizer> build_vits(const Config& config, layers::Loader& load);

// Whether only training needs the tensor.
bool is_for_training_vits(std::string_view name);

}  // namespace keel::models
