#pragma once

#include <memory>

#include "checkpoint/config.h"
#include "layers/loader.h"
#include "state/media.h"

namespace keel::models::qwen_omni {

// For content from media::SoundProcessor. Its rows are `hidden` wide.
std::unique_ptr<MediaEncoder> build_audio_tower(const Config& audio_config, layers::Loader& load,
                                                int hidden);

}  // namespace keel::models::qwen_omni
