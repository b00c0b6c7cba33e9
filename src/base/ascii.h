#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace keel {

inline std::string ascii_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return lower;
}

}  // namespace keel
