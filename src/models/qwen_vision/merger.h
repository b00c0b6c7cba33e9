#pragma once

#include "layers/linear.h"
#include "models/qwen_vision/canvas.h"
#include "models/qwen_vision/tower.h"

namespace keel::models::qwen_vision {

// Makes a token's row of its patches.
class Merger {
 public:
  // Its norm takes each patch, or else all of a token's together.
  Merger(layers::Loader& load, const Shape& shape, const std::string& at, bool norms_tokens);

  void operator()(const Scene& scene, Matrix output) const;

 private:
  ops::Planned<ops::Norm> normalize_;
  layers::Norm norm_;
  layers::Linear up_;
  layers::Linear down_;
};

}  // namespace keel::models::qwen_vision
