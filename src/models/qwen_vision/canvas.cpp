#include "models/qwen_vision/canvas.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"

namespace keel::models::qwen_vision {
namespace {

constexpr std::string_view kWhat = "the memory for a picture";

// Queries, keys and values; the MLP's inner rows; or the merger's input beside its inner rows.
std::size_t widest_activations(const Shape& shape) {
  return std::max({shape.patch_values(), 3 * shape.heads * shape.padded_head_size(),
                   shape.padded_inner(), 2 * shape.hidden});
}

template <class T>
T* upload(Device& device, T* to, const std::vector<T>& from) {
  device.upload(to, from.data(), from.size() * sizeof(T));
  return to;
}

}  // namespace

// The arena's matrices are as tall as a step, so one is taken as wide as it needs to be.
template <class T>
T* Canvas::reserve(layers::Loader& load, const char* name, std::size_t per_patch) const {
  const std::size_t columns =
      ceil_div(sizeof(T) * per_patch * max_patches_, sizeof(float) * row_segments_.rows);
  return static_cast<T*>(load.rows(name, narrow<int>(columns, kWhat), DType::f32).data);
}

Canvas::Canvas(layers::Loader& load, const Shape& shape, const ops::HeadShape& heads,
               int max_tokens)
    : device_(load.device()),
      shape_(shape),
      activation_(load.activation_dtype()),
      max_patches_(
          checked_mul(round_up(max_tokens, ops::kPageTokens), shape.token_patches(), kWhat)),
      row_segments_(load.rows("picture row segments", 1, DType::f32)),
      counting_(reserve<std::int32_t>(load, "picture counting")),
      segments_(reserve<ops::Segment>(load, "picture segments")),
      places_(reserve<std::int32_t>(load, "picture places", Patches::kAxes)),
      corners_(reserve<std::int32_t>(load, "picture corners", Patches::kCorners)),
      shares_(reserve<float>(load, "picture shares", Patches::kCorners)),
      residual_(reserve<float>(load, "picture residual", shape.hidden)),
      angles_(reserve<float>(load, "picture angles", shape.head_size())),
      spare_(reserve<std::byte>(load, "picture activations",
                                size_of(activation_) * widest_activations(shape))),
      cache_{reserve<std::byte>(load, "picture pages", heads.token_bytes()),
             heads.token_bytes() * ops::kPageTokens} {}

std::vector<Slab> Canvas::cut_slabs(int rows) const {
  std::vector<Slab> slabs;
  for (int first = 0; first < rows; first += row_segments_.rows) {
    slabs.push_back({first, {.batch = {.rows = std::min(row_segments_.rows, rows - first)}}});
  }
  return slabs;
}

Scene Canvas::stage(const Media& media) const {
  const Patches patches(shape_, media, activation_);
  const int count = patches.count;
  Scene scene{
      .slabs = cut_slabs(count),
      .token_slabs = cut_slabs(media.tokens()),
      .residual = {residual_, DType::f32, count, shape_.hidden, shape_.hidden},
      .angles = {angles_, DType::f32, count, shape_.head_size(), shape_.head_size()},
      .cache = cache_,
      .places = upload(device_, places_, patches.places),
      .spare = {upload(device_, spare_, patches.values), activation_, count},
  };
  for (int corner = 0; corner < Patches::kCorners; ++corner) {
    scene.corners[corner] = upload(device_, corners_ + corner * count, patches.corners[corner]);
    scene.shares[corner] = upload(device_, shares_ + corner * count, patches.shares[corner]);
  }

  // To attention, the picture is one prompt whose positions and pages both count from 0.
  std::vector<std::int32_t> counting(count);
  std::iota(counting.begin(), counting.end(), 0);
  std::vector<ops::Segment> segments;
  for (Slab& slab : scene.slabs) {
    ops::Batch& batch = slab.step.batch;
    batch.segment_count = 1;
    batch.longest_prompt_segment = batch.rows;
    batch.positions = counting_ + slab.first;
    batch.row_segments = row_segments_.row<std::int32_t>(0);
    batch.segments = segments_ + segments.size();
    batch.pages = reinterpret_cast<const PageId*>(counting_);
    segments.push_back({.rows = batch.rows, .first_position = slab.first, .own = {0, count}});
  }
  upload(device_, counting_, counting);
  upload(device_, segments_, segments);
  device_.fill(row_segments_.data, std::byte{0}, sizeof(std::int32_t) * row_segments_.rows);
  device_.synchronize();
  return scene;
}

}  // namespace keel::models::qwen_vision
