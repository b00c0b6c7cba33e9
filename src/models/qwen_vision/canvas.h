#pragma once

#include <vector>

#include "layers/loader.h"
#include "models/qwen_vision/patches.h"
#include "ops/kv_cache.h"
#include "state/step.h"

namespace keel::models::qwen_vision {

// As many of a picture's rows as one op may take.
struct Slab {
  int first;
  Step step;

  Matrix of(const Matrix& whole) const { return whole.slice_rows(first, step.batch.rows); }
};

// One picture on the device. Matrices have a row for each patch.
struct Scene {
  std::vector<Slab> slabs;
  std::vector<Slab> token_slabs;  // these only count rows
  Matrix residual;
  Matrix angles;
  ops::KvPages cache;  // every layer's in turn
  const std::int32_t* places;
  std::array<const std::int32_t*, Patches::kCorners> corners;
  std::array<const float*, Patches::kCorners> shares;
  Matrix spare;

  // Activations, all in the same memory, since each ends before the next begins. At first they
  // are the patches' values.
  Matrix activations(int columns) const {
    return {spare.data, spare.dtype, spare.rows, columns, columns};
  }
};

// All the device memory that the tower works in, planned for its largest picture.
class Canvas {
 public:
  Canvas(layers::Loader& load, const Shape& shape, const ops::HeadShape& heads, int max_tokens);

  // Uploads the picture, and waits for that.
  Scene stage(const Media& media) const;

 private:
  template <class T>
  T* reserve(layers::Loader& load, const char* name, std::size_t per_patch = 1) const;
  std::vector<Slab> cut_slabs(int rows) const;

  Device& device_;
  Shape shape_;
  DType activation_;
  int max_patches_;
  Matrix row_segments_;  // zeros, as a slab is one segment; its height is the most for one op
  std::int32_t* counting_;
  ops::Segment* segments_;
  std::int32_t* places_;
  std::int32_t* corners_;
  float* shares_;
  float* residual_;
  float* angles_;
  std::byte* spare_;
  ops::KvPages cache_;
};

}  // namespace keel::models::qwen_vision
