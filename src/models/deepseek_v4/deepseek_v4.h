#pragma once

#include "models/language_model.h"

namespace keel::models {

std::unique_ptr<LanguageModel> build_deepseek_v4(const Config& config, layers::Loader& load);

}  // namespace keel::models
