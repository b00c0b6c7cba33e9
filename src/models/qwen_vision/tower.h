#pragma once

#include <memory>
#include <string>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "state/media.h"

namespace keel::models {

// Qwen3-Omni's mergers have other names, and it has more of them, for MediaEncoder::depth().
enum class VisionNames { qwen3_5, omni };

// Qwen3.5's vision tower, for content from media::pack_picture(). Its tensors' names start with
// `root`, and its rows are `hidden` wide.
std::unique_ptr<MediaEncoder> build_qwen_vision(const Config& vision_config, layers::Loader& load,
                                                const std::string& root, int hidden, int max_tokens,
                                                VisionNames names = VisionNames::qwen3_5);

}  // namespace keel::models
