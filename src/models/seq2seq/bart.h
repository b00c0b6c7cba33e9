#pragma once

#include "models/language_model.h"

namespace keel::models {

// Its sources are texts.
std::unique_ptr<LanguageModel> build_bart(const Config& config, layers::Loader& load);

}  // namespace keel::models
