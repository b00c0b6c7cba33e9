#pragma once

#include <memory>
#include <string>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "state/media.h"

namespace keel::models {

// Qwen3.5's vision tower, for content from media::pack_picture(). Its tensors' names start with
// `root`, and its rows are `hidden` wide.
std::unique_ptr<MediaEncoder> build_qwen_vision(const Config& vision_config, layers::Loader& load,
                                                const std::string& root, int hidden,
                                                int max_tokens);

}  // namespace keel::models
