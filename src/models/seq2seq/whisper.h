#pragma once

#include "models/language_model.h"

namespace keel::models {

// Its sources are whole windows: twice max_source_positions frames, of num_mel_bins each.
std::unique_ptr<LanguageModel> build_whisper(const Config& config, layers::Loader& load);

}  // namespace keel::models
