#pragma once

#include <string>
#include <string_view>

namespace keel::media {

bool is_data_url(std::string_view url);

// The bytes of "data:TYPE;base64,...". The type is not read, as clients often get it wrong.
std::string read_data_url(std::string_view url);

}  // namespace keel::media
