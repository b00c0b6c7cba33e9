#include "media/encode.h"

#include <algorithm>

#include "media/formats/format.h"

namespace keel::media {
namespace {

constexpr std::string_view kPictureFormatNames[] = {"png", "jpeg", "webp"};

}  // namespace

std::optional<PictureFormat> picture_format_named(std::string_view name) {
  const std::string_view* found = std::ranges::find(kPictureFormatNames, name);
  if (found == std::end(kPictureFormatNames)) return std::nullopt;
  return static_cast<PictureFormat>(found - kPictureFormatNames);
}

std::string_view name_of(PictureFormat format) {
  return kPictureFormatNames[static_cast<int>(format)];
}

std::string encode_picture(const Picture& picture, PictureFormat format, int quality) {
  if (format == PictureFormat::png) return png_format.encode(picture, quality);
  return (format == PictureFormat::jpeg ? jpeg_format : webp_format).encode(picture, quality);
}

}  // namespace keel::media
