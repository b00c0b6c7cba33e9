#pragma once

#include "models/language_model.h"

namespace keel::models {

// Qwen3.8 Flash-Next, from the configuration of the whole model or of its text part.
std::unique_ptr<LanguageModel> build_flash_next(const Config& config, layers::Loader& load);

}  // namespace keel::models
