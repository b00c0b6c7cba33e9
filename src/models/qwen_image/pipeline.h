#pragma once

#include "models/registry.h"

namespace keel::models {

// Qwen-Image, its editing models and JoyImage, as load_picture_model() describes.
LoadedPictureModel load_qwen_image(const Checkpoint& pipeline, ops::Plan& plan,
                                   const ModelOptions& options, const PictureLimits& limits);

}  // namespace keel::models
