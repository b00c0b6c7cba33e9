#pragma once

#include <memory>
#include <string>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "state/media.h"

namespace keel::models {

// The last two have more mergers, for MediaEncoder::depth(), and Qwen3-Omni's have other names.
enum class VisionKind { qwen2_5_vl, qwen3_5, qwen3_vl, omni };

// Qwen's vision tower, for content from media::pack_picture(). Its tensors' names start with
// `root`, and its rows are `hidden` wide.
std::unique_ptr<MediaEncoder> build_qwen_vision(const Config& vision_config, layers::Loader& load,
                                                const std::string& root, int hidden, int max_tokens,
                                                VisionKind kind = VisionKind::qwen3_5);

}  // namespace keel::models
