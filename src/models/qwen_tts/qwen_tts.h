#pragma once

#include "models/synthesizer.h"

namespace keel::models {

// Qwen3-TTS at 12.5 frames a second, in its three kinds.
std::unique_ptr<Synthesizer> build_qwen3_tts(const Checkpoint& checkpoint, layers::Loader& load,
                                             const SpeechLimits& limits);

}  // namespace keel::models
