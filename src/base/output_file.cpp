#include "base/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace keel {

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::filesystem::create_directories(path_.parent_path());
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) report_errno();
}

OutputFile::~OutputFile() { ::close(descriptor_); }

std::uint64_t OutputFile::size() const { return ::lseek(descriptor_, 0, SEEK_END); }

void OutputFile::write(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) report_errno();
    bytes.remove_prefix(put);
    offset += put;
  }
}

// Some network file systems have no locks. Two writers then put the same bytes in the same places.
void OutputFile::lock() const {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  log::info("waiting for another writer, which holds {}", path_.string());
  while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

void OutputFile::publish(const std::filesystem::path& name) const {
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL) report_errno();
  std::filesystem::rename(path_, name);
}

void OutputFile::report_errno() const {
  fail("cannot write {}: {}", path_.string(), std::strerror(errno));
}

}  // namespace keel
