// The part of the cache manager that keeps evicted prefixes in host memory. A copy there stays when
// it is brought back, so a prefix that comes and goes is written once.

#include <ranges>

#include "engine/cache_manager.h"
#include "ops/batch.h"

namespace keel::engine {
namespace {

using ops::kPageTokens;

template <class Id>
void spill(BlockPool<Id>& host, Id id, PrefixKey key, std::vector<Transfer<Id>>& transfers) {
  Id copy = host.find(key);
  if (copy != Id::none) {
    host.retain(copy);
  } else if (host.available() > 0) {
    copy = host.take();
    host.publish(copy, key);
    transfers.push_back({id, copy, /*to_host=*/true});
  } else {
    return;
  }
  host.release(copy);
}

}  // namespace

PageId CacheManager::take_page() {
  if (pages_.is_full())
    spill(host_pages_, pages_.oldest(), pages_.key_of(pages_.oldest()), copies_.page_transfers);
  return pages_.take();
}

SlotId CacheManager::take_any_slot() {
  if (slots_.is_full()) {
    const auto [id, key] = snapshots_.drop_one(slots_, pages_);
    if (has_page(key, Where::anywhere)) spill(host_slots_, id, key, copies_.slot_transfers);
  }
  return slots_.take();
}

bool CacheManager::has_page(PrefixKey key, Where where) const {
  return pages_.find(key) != PageId::none ||
         (where == Where::anywhere && host_pages_.find(key) != PageId::none);
}

bool CacheManager::has_slot(PrefixKey key, Where where) const {
  return slots_.find(key) != SlotId::none ||
         (where == Where::anywhere && host_slots_.find(key) != SlotId::none);
}

int CacheManager::restore_prefix(History& history, int limit, int spare) {
  if (shape_.host_pages == 0) return 0;
  const int usable = find_prefix(history, limit, Where::anywhere).usable;
  if (usable == 0) return 0;
  const auto pages = std::views::iota(first_page_read(usable), usable / kPageTokens);
  const auto wanted = static_cast<int>(std::ranges::count_if(pages, [&](int page) {
    const PageId id = pages_.find(history.key_of_page(page));
    return id == PageId::none || pages_.holders(id) == 0;
  }));
  const PrefixKey last = history.key_of_page(usable / kPageTokens - 1);
  const bool lacks_slot = shape_.slots > 0 && !has_slot(last, Where::device);
  if (wanted + spare > pages_.available() || (lacks_slot && slots_.available() == 0)) return 0;
  if (usable == find_prefix(history, limit).usable) return wanted;

  // All that is there is held, so that what comes in evicts none of it.
  std::vector<Transfer<PageId>> loads;
  for (const int page : pages) {
    const PrefixKey key = history.key_of_page(page);
    if (has_page(key, Where::device)) {
      pages_.retain(pages_.find(key));
    } else {
      loads.push_back({PageId::none, host_pages_.find(key)});
      host_pages_.retain(loads.back().host);
    }
  }
  for (Transfer<PageId>& load : loads) {
    load.device = take_page();
    pages_.publish(load.device, host_pages_.key_of(load.host));
  }
  copies_.page_transfers.insert(copies_.page_transfers.end(), loads.begin(), loads.end());
  if (lacks_slot) restore_snapshot(history, usable, last);
  for (const Transfer<PageId>& load : loads | std::views::reverse) host_pages_.release(load.host);
  for (const int page : pages | std::views::reverse)
    pages_.release(pages_.find(history.key_of_page(page)));
  return wanted;
}

void CacheManager::restore_snapshot(History& history, int tokens, PrefixKey key) {
  const SlotId copy = host_slots_.find(key);
  host_slots_.retain(copy);
  const SlotId slot = take_any_slot();
  copies_.slot_transfers.push_back({slot, copy});
  slots_.publish(slot, key);
  snapshots_.visit(slots_, history, tokens);
  slots_.release(slot);
  host_slots_.release(copy);
}

}  // namespace keel::engine
