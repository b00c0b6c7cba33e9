#include "media/picture_cache.h"

#include <algorithm>

namespace keel::media {
namespace {

// Few enough to search one by one.
constexpr std::size_t kMostEntries = 1024;

}  // namespace

PictureCache::Content PictureCache::find(const Key& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->content;
}

PictureCache::Content PictureCache::get(Key key,
                                        FunctionRef<std::vector<std::byte>(const Key&)> prepare) {
  std::unique_lock lock(mutex_);
  if (Content known = find(key)) return known;
  lock.unlock();
  if (*alive_ >= most_alive_) return nullptr;
  Content content(new std::vector<std::byte>(prepare(key)), [alive = alive_](const auto* pixels) {
    *alive -= pixels->size();
    delete pixels;
  });
  *alive_ += content->size();
  key.file.shrink_to_fit();
  lock.lock();
  if (Content meanwhile = find(key)) return meanwhile;

  bytes_ += entries_.emplace_front(Entry{std::move(key), content}).bytes();
  while (bytes_ > capacity_ || entries_.size() > kMostEntries) {
    bytes_ -= entries_.back().bytes();
    entries_.pop_back();
  }
  return content;
}

}  // namespace keel::media
