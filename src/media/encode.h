#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "media/picture.h"

namespace keel::media {

enum class PictureFormat { png, jpeg, webp };

inline constexpr std::string_view kPictureFormats = "png, jpeg or webp";

std::optional<PictureFormat> picture_format_named(std::string_view name);
std::string_view name_of(PictureFormat format);

// `quality` goes from 0 to 100, and is not for PNG.
std::string encode_picture(const Picture& picture, PictureFormat format, int quality = 100);

}  // namespace keel::media
