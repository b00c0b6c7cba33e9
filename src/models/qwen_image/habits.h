#pragma once

#include "checkpoint/config.h"
#include "state/picture_model.h"

namespace keel::models::qwen_image {

// Of the pipeline that a model_index.json names. Throws if that is not supported.
PictureModel::Habits read_habits(const Config& index);

}  // namespace keel::models::qwen_image
