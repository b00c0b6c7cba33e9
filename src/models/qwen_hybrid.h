#pragma once

#include "models/language_model.h"

namespace keel::models {

// Qwen3.5 and its successors, from the configuration of the whole model or of its text part.
std::unique_ptr<LanguageModel> build_qwen3_5(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_qwen3_5_moe(const Config& config, layers::Loader& load);

}  // namespace keel::models
