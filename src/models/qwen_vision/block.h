#pragma once

#include <string>

#include "layers/encoder.h"
#include "models/qwen_vision/shape.h"

namespace keel::models::qwen_vision {

// Every projection in the tower has a bias, and would lose too much if it were quantized.
layers::Linear::Spec projection(const std::string& name, int inputs, int outputs,
                                ops::Epilogue epilogue = ops::Epilogue::none);

layers::EncoderLayer::Spec block(layers::Loader& load, const Shape& shape,
                                 const ops::HeadShape& heads, const std::string& at);

}  // namespace keel::models::qwen_vision
