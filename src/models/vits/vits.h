#pragma once

#include "models/synthesizer.h"

namespace keel::models {

// Its first stage turns a sentence's symbols into frames, and its second those into samples.
std::unique_ptr<Synthesizer> build_vits(const Checkpoint& checkpoint, layers::Loader& load,
                                        const SpeechLimits& limits);

}  // namespace keel::models
