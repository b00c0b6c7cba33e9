#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/file.h"

namespace keel::torch {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

// Where the members of a ZIP file lie, by their names within its one folder. None may be
// compressed.
std::map<std::string, Extent, std::less<>> list_members(const File& file);

// For headers: it refuses more than a few megabytes.
std::string read_extent(const File& file, Extent extent);

}  // namespace keel::torch
