#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

// Numbers from the small text files of /proc and /sys.
namespace keel {

// Empty if the file is absent, or holds something like "max" or -1.
inline std::optional<std::size_t> first_number(const std::filesystem::path& path) {
  long long number = 0;
  if (std::ifstream(path) >> number && number >= 0) return number;
  return std::nullopt;
}

inline std::optional<std::size_t> number_after(const std::filesystem::path& path,
                                               const std::string& key) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::size_t number = 0; word == key && file >> number) return number;
  }
  return std::nullopt;
}

}  // namespace keel
