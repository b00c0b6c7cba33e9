#include "media/decode.h"

#include "base/error.h"
#include "media/formats/format.h"

namespace keel::media {
namespace {

const Format& format_of(std::string_view file) {
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return png_format;
  if (file.starts_with("\xff\xd8\xff")) return jpeg_format;
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") {
    return webp_format;
  }
  fail("the picture is not a PNG, JPEG or WebP file");
}

Header checked_header(std::string_view file) {
  const Header header = format_of(file).read_header(file);
  require(header.size.pixels() <= kMaxFilePixels,
          "the picture has {}x{} pixels, but the limit is {} in all", header.size.width,
          header.size.height, kMaxFilePixels);
  return header;
}

}  // namespace

Size measure_picture(std::string_view file) {
  const Header header = checked_header(file);
  return header.orientation.upright(header.size);
}

Picture decode_picture(std::string_view file) {
  const Header header = checked_header(file);
  return header.orientation.upright(format_of(file).decode(file));
}

}  // namespace keel::media
