#include "models/qwen_image/denoiser.h"

#include <algorithm>
#include <cmath>

#include "state/picture_brief.h"

namespace keel::models::qwen_image {
namespace {

Size grid_of(Size pixels) { return pixels.over(PictureModel::kTokenSide); }

// Calls body(place among the latents, place among the patches) for each value. A patch has all of
// one channel together, or else all of one latent.
template <class Body>
void for_patch_values(Size grid, int channels, bool by_channel, const Body& body) {
  constexpr int kSide = Shape::kPatchSide;
  std::size_t place = 0;
  for (int y = 0; y < kSide * grid.height; ++y) {
    for (int x = 0; x < kSide * grid.width; ++x) {
      const int patch = (y / kSide * grid.width + x / kSide) * Shape::kPatchLatents * channels;
      const int latent = y % kSide * kSide + x % kSide;
      for (int channel = 0; channel < channels; ++channel) {
        body(place++, patch + (by_channel ? channel * Shape::kPatchLatents + latent
                                          : latent * channels + channel));
      }
    }
  }
}

std::vector<float> patches_of(const float* latents, Size grid, int channels) {
  std::vector<float> patches(grid.pixels() * Shape::kPatchLatents * channels);
  for_patch_values(grid, channels, true,
                   [&](std::size_t from, int to) { patches[to] = latents[from]; });
  return patches;
}

}  // namespace

struct Denoiser::Seat final : Path {
  explicit Seat(std::vector<int>& free) : free(free), number(free.back()) { free.pop_back(); }
  Seat(const Seat&) = delete;
  ~Seat() override { free.push_back(number); }

  std::vector<int>& free;
  int number;
};

Denoiser::Denoiser(Crew& crew, const Shape& shape, const layers::FlowSchedule& schedule, Spec spec)
    : DiffusionStage(shape.channels),
      crew_(crew),
      shape_(shape),
      schedule_(schedule),
      spec_(std::move(spec)) {
  for (int seat = spec_.seats; seat-- > 0;) free_seats_.push_back(seat);
}

auto Denoiser::plan(const Conditioning& conditioning, const Packet&) -> std::unique_ptr<Path> {
  if (free_seats_.empty()) return nullptr;
  const PictureBrief& brief = *conditioning.brief;
  const auto patches = static_cast<int>(grid_of(brief.size).pixels());
  auto seat = std::make_unique<Seat>(free_seats_);
  seat->times = schedule_.levels(brief.steps, patches);
  seat->rows = patches * Shape::kPatchLatents;
  seat->previews = brief.previews;
  return seat;
}

Scene Denoiser::scene_of(const Point& point) const {
  const PictureBrief& brief = *point.work.conditioning->brief;
  Scene scene{.grids = {grid_of(brief.size)}};
  const float* next = point.work.input.values.data();
  for (const std::vector<Token>& tokens : brief.prompts) {
    const std::size_t count = (tokens.size() - spec_.dropped_tokens) * shape_.text_width;
    scene.texts.emplace_back(next, next + count);
    next += count;
  }
  for (const PictureBrief::Reference& reference : brief.references) {
    const std::vector<float> patches =
        patches_of(next, scene.grids.emplace_back(grid_of(reference.size)), shape_.channels);
    scene.references.insert(scene.references.end(), patches.begin(), patches.end());
    next += patches.size();
  }
  for (const float level : std::span(point.path.times).first(brief.steps))
    scene.times.push_back(level * static_cast<float>(schedule_.time_scale()));
  return scene;
}

std::vector<float> Denoiser::velocities(std::span<const Point> points) {
  spec_.bring_weights();
  std::vector<Query> queries;
  for (const Point& point : points) {
    const int seat = static_cast<const Seat&>(point.path).number;
    if (point.step == 0) crew_.seat(seat, scene_of(point));
    const Size grid = grid_of(point.work.conditioning->brief->size);
    queries.push_back({seat, point.step, patches_of(point.values.data(), grid, shape_.channels)});
  }
  std::vector<std::vector<float>> found = crew_.predict(queries);
  std::vector<float> all;
  auto next = found.begin();
  for (const Point& point : points) {
    const PictureBrief& brief = *point.work.conditioning->brief;
    std::vector<float>& patches = *next++;
    if (brief.prompts.size() > 1) guide(patches, *next++, brief.guidance);
    all.resize(all.size() + patches.size());
    const std::span latents = std::span(all).last(patches.size());
    for_patch_values(grid_of(brief.size), shape_.channels, !shape_.is_joy,
                     [&](std::size_t to, int from) { latents[to] = patches[from]; });
  }
  return all;
}

// The result keeps the length that it had: for each patch, or with JoyImage for each latent.
void Denoiser::guide(std::span<float> wanted, std::span<const float> unwanted,
                     float strength) const {
  const std::size_t run = shape_.is_joy ? shape_.channels : shape_.patch_values();
  for (std::size_t first = 0; first < wanted.size(); first += run) {
    float before = 0;
    float after = 0;
    for (std::size_t i = first; i < first + run; ++i) {
      before += wanted[i] * wanted[i];
      wanted[i] = unwanted[i] + strength * (wanted[i] - unwanted[i]);
      after += wanted[i] * wanted[i];
    }
    const float factor = std::sqrt(before) / std::max(std::sqrt(after), 1e-6F);
    for (float& value : wanted.subspan(first, run)) value *= factor;
  }
}

}  // namespace keel::models::qwen_image
