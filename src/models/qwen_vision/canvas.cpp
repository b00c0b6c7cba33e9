#include "models/qwen_vision/canvas.h"

#include <algorithm>

#include "base/checked.h"

namespace keel::models::qwen_vision {
namespace {

using layers::upload;

// Queries, keys and values; the MLP's inner rows; or the merger's input beside its inner rows.
int widest_activations(const Shape& shape) {
  return std::max({shape.patch_values(), 3 * shape.heads * shape.padded_head_size(),
                   shape.padded_inner(), 2 * shape.hidden});
}

// A thin picture has the most windows for its tokens.
layers::FlatBatchMemory::Spec memory_for(const Shape& shape, const ops::HeadShape& heads,
                                         int max_tokens) {
  return {.name = "picture",
          .max_tokens = checked_mul(max_tokens, shape.token_patches(), "the memory for a picture"),
          .max_sequences = shape.window > 0 ? ceil_div(max_tokens, shape.window) : 1,
          .hidden = shape.hidden,
          .widest_activations = widest_activations(shape),
          .heads = heads};
}

}  // namespace

Canvas::Canvas(layers::Loader& load, const Shape& shape, const ops::HeadShape& heads,
               int max_tokens)
    : device_(load.device()),
      shape_(shape),
      activation_(load.activation_dtype()),
      max_rows_(load.max_rows()),
      max_patches_(memory_for(shape, heads, max_tokens).max_tokens),
      memory_(load, memory_for(shape, heads, max_tokens)),
      places_(load.array<std::int32_t>("picture places", max_patches_, Patches::kAxes)),
      corners_(load.array<std::int32_t>("picture corners", max_patches_, Patches::kCorners)),
      shares_(load.array<float>("picture shares", max_patches_, Patches::kCorners)),
      angles_(load.array<float>("picture angles", max_patches_, shape.head_size())) {
  if (shape.window == 0) return;
  const layers::FlatBatchMemory::Spec most = memory_for(shape, heads, max_tokens);
  windows_.emplace(load, layers::SlabPort::Spec{"picture's windows", max_patches_,
                                                most.max_sequences, most.max_pages()});
  token_places_ = load.array<std::int32_t>("picture token places", max_tokens);
  merged_ = load.array<float>("picture merged", max_tokens, shape.outputs);
}

Scene Canvas::stage(const Media& media) const {
  const Patches patches(shape_, media, activation_);
  const int count = patches.count;
  Scene scene{memory_.stage({&count, 1}),
              layers::cut_slabs(media.tokens(), max_rows_),
              {angles_, DType::f32, count, shape_.head_size(), shape_.head_size()},
              upload(device_, places_, patches.places)};
  upload(device_, static_cast<std::byte*>(scene.spare.data), patches.values);
  for (int corner = 0; corner < Patches::kCorners; ++corner) {
    scene.corners[corner] = upload(device_, corners_ + corner * count, patches.corners[corner]);
    scene.shares[corner] = upload(device_, shares_ + corner * count, patches.shares[corner]);
  }
  if (windows_) {
    scene.windowed = {windows_->send(patches.windows), scene.residual, scene.cache, scene.spare};
    scene.token_places = upload(device_, token_places_, patches.token_places);
    scene.merged = {merged_, DType::f32, media.tokens(), shape_.outputs, shape_.outputs};
  }
  device_.synchronize();
  return scene;
}

}  // namespace keel::models::qwen_vision
