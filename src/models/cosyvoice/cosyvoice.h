#pragma once

#include "models/synthesizer.h"

namespace keel::models {

std::unique_ptr<Synthesizer> build_cosyvoice3(const Checkpoint& checkpoint, layers::Loader& load,
                                              const SpeechLimits& limits);

}  // namespace keel::models
