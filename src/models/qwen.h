#pragma once

#include "models/language_model.h"

namespace keel::models {

std::unique_ptr<LanguageModel> build_qwen2(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_qwen3(const Config& config, layers::Loader& load);

}  // namespace keel::models
