#pragma once

#include <vector>

#include "layers/flat_batch.h"
#include "models/qwen_vision/patches.h"

namespace keel::models::qwen_vision {

// One picture on the device, with a row for each patch. The first activations are their values.
struct Scene : layers::FlatBatch {
  std::vector<layers::Slab> token_slabs;
  Matrix angles;
  const std::int32_t* places;
  std::array<const std::int32_t*, Patches::kCorners> corners;
  std::array<const float*, Patches::kCorners> shares;
  // These three only with windows.
  layers::FlatBatch windowed;
  const std::int32_t* token_places;
  Matrix merged;  // the tokens' rows, window by window
};

// All the device memory that the tower works in, planned for its largest picture.
class Canvas {
 public:
  Canvas(layers::Loader& load, const Shape& shape, const ops::HeadShape& heads, int max_tokens);

  // Uploads the picture, and waits for that.
  Scene stage(const Media& media) const;

 private:
  Device& device_;
  Shape shape_;
  DType activation_;
  int max_rows_;
  int max_patches_;
  layers::FlatBatchMemory memory_;
  std::int32_t* places_;
  std::int32_t* corners_;
  float* shares_;
  float* angles_;
  std::optional<layers::SlabPort> windows_;
  std::int32_t* token_places_ = nullptr;
  float* merged_ = nullptr;
};

}  // namespace keel::models::qwen_vision
