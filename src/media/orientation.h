#pragma once

#include <string_view>

#include "media/picture.h"

namespace keel::media {

// What turns a stored picture upright: first the reversals, then the transposition.
struct Orientation {
  // Data that are damaged or name no orientation leave the picture as it is, as viewers do.
  static Orientation from_exif(std::string_view exif);

  Size upright(Size stored) const;
  Picture upright(Picture stored) const;

  bool reverses_columns = false;
  bool reverses_rows = false;
  bool transposes = false;
};

inline constexpr std::string_view kExifMark{"Exif\0\0", 6};

}  // namespace keel::media
