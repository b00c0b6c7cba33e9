#include "cli/picture_flags.h"

#include "base/error.h"
#include "cli/json_flag.h"

namespace keel::cli {

media::PixelBounds read_processor_kwargs(std::string_view text) {
  const JsonFlag flag(text);
  flag.allow_only({"min_pixels", "max_pixels", "size"});
  flag.allow_only({"shortest_edge", "longest_edge"}, "size");
  return media::PixelBounds::read(flag.config());
}

int read_picture_limit(std::string_view text, int usual) {
  const JsonFlag flag(text);
  // No video or audio is ever taken, which is within any limit.
  flag.allow_only({"image", "video", "audio"});
  return flag.config().index("image", usual);
}

std::string read_host(const std::string& text) {
  const bool is_ipv6 = text.starts_with('[') && text.ends_with(']');
  require(!text.empty() && text.find_first_of(is_ipv6 ? "/*, " : "/*, :") == text.npos,
          "it must be one host, such as example.com, with no scheme, port or wildcard");
  return text;
}

}  // namespace keel::cli
