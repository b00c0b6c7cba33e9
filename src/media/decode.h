#pragma once

#include <cstdint>
#include <string_view>

#include "media/picture.h"

// PNG, JPEG and WebP files, told apart by their content. A file that is none of these, is damaged
// or has too many pixels is an Error.
namespace keel::media {

inline constexpr std::int64_t kMaxFilePixels = std::int64_t{8192} * 8192;

// The size that decode_picture() gives, from the header alone.
Size measure_picture(std::string_view file);

// Turned as its EXIF data say, and on white where it is transparent.
Picture decode_picture(std::string_view file);

}  // namespace keel::media
