// The part of the cache manager that keeps the encoder's pages. Those of one source are held and
// published all together, and are of use only if none has been evicted.

#include "base/rounding.h"
#include "engine/cache_manager.h"

namespace keel::engine {
namespace {

int source_pages(const History& history) {
  return ceil_div(history.encoder_tokens(), ops::kPageTokens);
}

}  // namespace

bool CacheManager::must_encode(const SequenceState& state, const History& history) const {
  if (!state.encoder.empty()) return false;
  for (int page = 0; page < source_pages(history); ++page) {
    if (pages_.find(history.key_of_source_page(page)) == PageId::none) return true;
  }
  return false;
}

// Cached pages that nobody holds count as available, so they cost as much as new ones.
int CacheManager::source_pages_wanted(const SequenceState& state, const History& history) const {
  if (!state.encoder.empty() || history.encoder_tokens() == 0) return 0;
  const PageId first = pages_.find(history.key_of_source_page(0));
  return first != PageId::none && pages_.holders(first) > 0 ? 0 : source_pages(history);
}

void CacheManager::take_source(SequenceState& state, const History& history) {
  const bool whole = !must_encode(state, history);
  for (int page = 0; page < source_pages(history); ++page) {
    const PageId cached = pages_.find(history.key_of_source_page(page));
    if (whole) {
      pages_.retain(cached);
      state.encoder.push_back(cached);
    } else if (cached != PageId::none) {
      pages_.evict(cached);
    }
  }
  while (std::ssize(state.encoder) < source_pages(history)) state.encoder.push_back(pages_.take());
}

void CacheManager::publish_source(const SequenceState& state, const History& history) {
  if (state.encoder.empty() || !pages_.is_private(state.encoder.front())) return;
  for (int page = 0; page < std::ssize(state.encoder); ++page) {
    pages_.publish(state.encoder[page], history.key_of_source_page(page));
  }
}

// With no prefix cache, a source can be found only while it is in use.
void CacheManager::release_source(const SequenceState& state) {
  for (const PageId page : state.encoder) {
    const bool published = !pages_.is_private(page);
    pages_.release(page);
    if (!shape_.share_prompts && published && pages_.holders(page) == 0) pages_.evict(page);
  }
}

}  // namespace keel::engine
