#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace keel {

// A read-only file that many threads may read at once. Weights are read rather than mapped, so
// repacking leaves no second copy resident and a file that shrinks gives an error, not SIGBUS.
class File {
 public:
  explicit File(std::string path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  // Fills `into` completely or throws.
  void read(std::uint64_t offset, std::span<std::byte> into) const;

  // For a table that is too large to read, of which a few bytes are wanted at a time.
  std::shared_ptr<const std::byte> map(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::string path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

std::string read_file(const std::string& path);

}  // namespace keel
