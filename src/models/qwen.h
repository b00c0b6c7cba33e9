#pragma once

#include "models/llama.h"

namespace keel::models {

std::unique_ptr<LanguageModel> build_qwen2(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_qwen3(const Config& config, layers::Loader& load);
std::unique_ptr<LanguageModel> build_qwen3_moe(const Config& config, layers::Loader& load);

// What Qwen3 and its successors have in common.
LlamaVariant qwen3_variant(const Config& config);

}  // namespace keel::models
