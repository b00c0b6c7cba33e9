#pragma once

#include <optional>
#include <string_view>

#include "base/ids.h"
#include "media/picture.h"

namespace keel {
class Checkpoint;
class Config;
}  // namespace keel

namespace keel::media {

// Bounds on the area of a resized picture.
struct PixelBounds {
  // From min_pixels and max_pixels, or else size.shortest_edge and size.longest_edge.
  static PixelBounds read(const Config& config);

  std::optional<int> least;
  std::optional<int> most;
};

// What readies a file for Qwen's vision tower, as transformers' Qwen2VLImageProcessor does.
struct PictureProcessor {
  // The size that a picture takes: whole tokens, near the bounds, and near its own shape.
  // Throws an Error for one that is too thin.
  Size fit(Size original) const;
  // No result of fit() has more.
  int most_tokens() const;

  // The content of the picture's Media.
  std::vector<std::byte> prepare(std::string_view file, Size fitted) const;

  std::string_view placeholder = "<|image_pad|>";  // what a chat template writes for a picture
  Token token = 0;                                 // what each of its tokens is in the prompt
  int token_side = 0;                              // in pixels
  int least_pixels = 0;
  int most_pixels = 0;
  ChannelScale scale{};
};

// Empty if the checkpoint takes no pictures. `asked` wins over the checkpoint's bounds.
std::optional<PictureProcessor> read_picture_processor(const Checkpoint& checkpoint,
                                                       const PixelBounds& asked);

// For a model whose processor's `files` lie apart from it.
PictureProcessor read_picture_processor(const Config& model, const Checkpoint& files,
                                        const PixelBounds& asked);

}  // namespace keel::media
