#pragma once

#include "models/qwen_speech/codec_shape.h"
#include "state/stage.h"

namespace keel::models::qwen_speech {

// The stage that turns chunks of frames into samples as they come. A chunk that is all
// `rows_before` gives none, and `rows_after` more such frames follow it.
std::unique_ptr<Stage> build_codec(layers::Loader& load, const CodecShape& shape, int streams);

}  // namespace keel::models::qwen_speech
