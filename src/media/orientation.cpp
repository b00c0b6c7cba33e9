#include "media/orientation.h"

#include <algorithm>
#include <cstring>

namespace keel::media {
namespace {

constexpr Orientation kByCode[] = {{false, false, false}, {true, false, false}, {true, true, false},
                                   {false, true, false},  {false, false, true}, {false, true, true},
                                   {true, true, true},    {true, false, true}};

// EXIF data are a TIFF file, whose first directory may hold the code. Gives 0 if it does not.
std::size_t find_code(std::string_view tiff) {
  constexpr std::size_t kTag = 0x112;
  constexpr std::size_t kShortType = 3;
  constexpr std::size_t kEntryBytes = 12;
  const bool big_endian = tiff.starts_with("MM");
  if (!big_endian && !tiff.starts_with("II")) return 0;
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<unsigned char>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0; index < number(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
  }
  return 0;
}

}  // namespace

Orientation Orientation::from_exif(std::string_view exif) {
  // Only JPEG calls for the mark, but many writers put it in other files too.
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  const std::size_t code = find_code(exif);
  return code >= 1 && code <= std::size(kByCode) ? kByCode[code - 1] : Orientation{};
}

Size Orientation::upright(Size stored) const {
  return transposes ? Size{stored.height, stored.width} : stored;
}

Picture Orientation::upright(Picture stored) const {
  if (!reverses_columns && !reverses_rows && !transposes) return stored;
  Picture turned = Picture::blank(upright(stored.size));
  const auto [width, height] = stored.size;
  // Strips keep a transposition's rows in the cache.
  constexpr int kStrip = 64;
  for (int left = 0; left < width; left += kStrip) {
    for (int y = 0; y < height; ++y) {
      const std::uint8_t* from = stored.row(reverses_rows ? height - 1 - y : y);
      for (int x = left; x < std::min(left + kStrip, width); ++x) {
        std::memcpy(transposes ? turned.row(x) + y * kChannels : turned.row(y) + x * kChannels,
                    from + (reverses_columns ? width - 1 - x : x) * kChannels, kChannels);
      }
    }
  }
  return turned;
}

}  // namespace keel::media
