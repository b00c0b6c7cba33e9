#include "media/data_url.h"

#include "base/base64.h"
#include "base/error.h"

namespace keel::media {

bool is_data_url(std::string_view url) { return url.starts_with("data:"); }

std::string read_data_url(std::string_view url) {
  const std::size_t comma = url.find(',');
  require(comma != url.npos && url.substr(0, comma).ends_with(";base64"),
          "a data URL must have the form data:image/png;base64,...");
  std::optional<std::string> bytes = decode_base64(url.substr(comma + 1));
  require(bytes.has_value(), "the data URL is not valid base64");
  return std::move(*bytes);
}

}  // namespace keel::media
