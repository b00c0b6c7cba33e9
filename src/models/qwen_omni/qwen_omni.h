#pragma once

#include "models/language_model.h"
#include "models/llama_blocks.h"
#include "models/synthesizer.h"

namespace keel::models {

// The thinker, a decoder that takes pictures and sounds.
std::unique_ptr<LanguageModel> build_qwen3_omni(const Config& config, layers::Loader& load);

// The stages that speak its replies.
std::unique_ptr<Synthesizer> build_qwen3_omni_voice(const Checkpoint& checkpoint,
                                                    layers::Loader& load,
                                                    const SpeechLimits& limits);

namespace qwen_omni {

// The layers of the thinker or of the talker.
LlamaBlocks read_blocks(const Config& text_config, bool renormalizes);

}  // namespace qwen_omni
}  // namespace keel::models
