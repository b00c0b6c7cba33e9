#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/function_ref.h"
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

  explicit PictureCache(std::size_t bytes) : capacity_(bytes) {}

  // Calls `prepare` unless the cache has its result. Other threads do not wait for that.
  Content get(Key key, FunctionRef<std::vector<std::byte>(const Key&)> prepare);

 private:
  struct Entry {
    Key key;
    Content content;

    std::size_t bytes() const { return key.salt.size() + key.file.size() + content->size(); }
  };

  Content find(const Key& key);

  std::size_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the last used first
  std::size_t bytes_ = 0;
};

}  // namespace keel::media
