#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace keel {

// O_NONBLOCK keeps a FIFO from hanging the open; it has no effect on regular files.
File::File(std::string path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path_, std::strerror(errno));
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail("{} is not a regular file", path_);
  }
  size_ = status.st_size;
}

File::~File() { ::close(descriptor_); }

void File::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail("cannot read {}: {}", path_, std::strerror(errno));
    require(got > 0, "{} is truncated: it ends before byte {}", path_, offset + into.size());
    into = into.subspan(got);
    offset += got;
  }
}

std::shared_ptr<const std::byte> File::map(std::uint64_t offset, std::uint64_t bytes) const {
  const std::uint64_t before = offset % ::sysconf(_SC_PAGESIZE);
  const std::uint64_t length = before + bytes;
  void* start = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor_,
                       static_cast<off_t>(offset - before));
  require(start != MAP_FAILED, "cannot map {}: {}", path_, std::strerror(errno));
  ::madvise(start, length, MADV_RANDOM);
  return {static_cast<const std::byte*>(start) + before,
          [=](const std::byte*) { ::munmap(start, length); }};
}

std::string read_file(const std::string& path) {
  const File file(path);
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace keel
