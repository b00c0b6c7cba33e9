#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/units.h"
#include "media/picture.h"

namespace keel::media {

// The pictures that were prepared last, since a chat sends its own again in every turn.
// Safe to use from any thread.
class PictureCache {
 public:
  using Content = std::shared_ptr<const std::vector<std::byte>>;

  // A whole file rather than a hash of it, so that no picture can pass for another.
  struct Key {
    Size size;
    std::string salt;
    std::string file;

    bool operator==(const Key&) const = default;
  };

  // Open requests may hold `backlog_bytes` of pictures beyond the cache's own.
  explicit PictureCache(std::size_t bytes, std::size_t backlog_bytes = 2 * kGiB)
      : capacity_(bytes), most_alive_(bytes + backlog_bytes) {}

  // Calls `prepare` unless the cache has its result. Other threads do not wait for that.
  // Gives null while the backlog is full.
  Content get(Key key, FunctionRef<std::vector<std::byte>(const Key&)> prepare);

 private:
  struct Entry {
    Key key;
    Content content;

    std::size_t bytes() const { return key.salt.size() + key.file.size() + content->size(); }
  };

  Content find(const Key& key);

  std::size_t capacity_;
  std::size_t most_alive_;
  // Shared, since a picture may outlive the cache.
  std::shared_ptr<std::atomic<std::size_t>> alive_ = std::make_shared<std::atomic<std::size_t>>(0);
  std::mutex mutex_;
  std::list<Entry> entries_;  // the last used first
  std::size_t bytes_ = 0;
};

}  // namespace keel::media
