#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/units.h"

namespace keel {

// Uploaded bytes. Few stay in memory; more go to a temporary file, which has no name and so
// cannot outlive the process.
class Spool {
 public:
  static constexpr std::size_t kMemoryBytes = kMiB;

  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  std::uint64_t size() const { return stored_ + tail_.size(); }

  // Throws a 503 if the temporary folder has no room.
  void append(std::string_view bytes);
  // Fills `into` completely or throws. Many threads may read once nothing more is appended.
  void read(std::uint64_t offset, std::span<std::byte> into) const;

 private:
  void store_tail();

  int descriptor_ = -1;
  std::uint64_t stored_ = 0;  // in the file
  std::string tail_;          // what follows that
};

}  // namespace keel
