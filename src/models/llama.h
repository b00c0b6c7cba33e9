#pragma once

#include <memory>

#include "models/language_model.h"
#include "models/llama_blocks.h"

namespace keel::models {

std::unique_ptr<LanguageModel> build_llama_variant(const Config& config, layers::Loader& load,
                                                   const LlamaVariant& variant);

// Null is no window, but an absent key is transformers' default.
int read_sliding_window(const Config& config);

std::unique_ptr<LanguageModel> build_llama(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_mistral(const Config& config, layers::Loader& load);

}  // namespace keel::models
