#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>

namespace keel {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

inline std::string format_bytes(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  return bytes >= kGiB ? fmt::format("{:.2f} GiB", size / kGiB)
                       : fmt::format("{:.1f} MiB", size / kMiB);
}

}  // namespace keel
