#include "server/form/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/log.h"
#include "server/errors.h"

namespace keel {
namespace {

[[noreturn]] void fail_to_store(const std::string& reason) {
  log::error("cannot keep an upload in the temporary folder (TMPDIR): {}", reason);
  throw ApiError(503, "the server cannot store the upload: " + reason);
}

int open_unnamed_file() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "keel-upload-XXXXXX";
  if (error) fail_to_store(error.message());
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) fail_to_store(std::strerror(errno));
  unlink(path.c_str());
  return descriptor;
}

}  // namespace

Spool::~Spool() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Spool::append(std::string_view bytes) {
  if (tail_.size() + bytes.size() > kMemoryBytes) store_tail();
  tail_ += bytes;
}

void Spool::store_tail() {
  if (descriptor_ < 0) descriptor_ = open_unnamed_file();
  for (std::string_view rest = tail_; !rest.empty();) {
    const ssize_t count = write(descriptor_, rest.data(), rest.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_store(std::strerror(errno));
    rest.remove_prefix(count);
  }
  stored_ += tail_.size();
  tail_.clear();
}

void Spool::read(std::uint64_t offset, std::span<std::byte> into) const {
  require(offset <= size() && into.size() <= size() - offset, "an upload ends at byte {}", size());
  while (offset < stored_ && !into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail("cannot read an upload back: {}", std::strerror(errno));
    into = into.subspan(count);
    offset += count;
  }
  if (!into.empty()) std::memcpy(into.data(), &tail_[offset - stored_], into.size());
}

}  // namespace keel
