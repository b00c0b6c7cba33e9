#pragma once

#include <string>

#include "layers/linear.h"
#include "models/qwen_vision/canvas.h"
#include "ops/attention.h"
#include "ops/cache_write.h"

namespace keel::models::qwen_vision {

inline constexpr ops::NormSpec kLayerNorm{ops::NormKind::layer, 1e-6F};

// Every projection in the tower has a bias, and would lose too much if it were quantized.
layers::Linear::Spec projection(const std::string& name, int inputs, int outputs,
                                ops::Epilogue epilogue = ops::Epilogue::none);

// Attention among all of a picture's patches, and then an MLP.
class Block {
 public:
  Block(layers::Loader& load, const Shape& shape, const ops::HeadShape& heads,
        const std::string& at);

  void operator()(const Scene& scene) const;

 private:
  layers::Linear qkv_;
  ops::Planned<ops::CacheWrite> write_;
  ops::Planned<ops::Attention> attend_;
  layers::Linear output_;
  layers::Linear up_;
  layers::Linear down_;
};

}  // namespace keel::models::qwen_vision
