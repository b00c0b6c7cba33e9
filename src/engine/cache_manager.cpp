#include "engine/cache_manager.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/rounding.h"
#include "ops/batch.h"

namespace keel::engine {
namespace {

using ops::kPageTokens;

int pages_for(int tokens) { return ceil_div(tokens, kPageTokens); }

std::span<const PageId> held_pages(const SequenceState& state) {
  return std::span(state.pages).subspan(state.first_page);
}

}  // namespace

int CacheShape::peak_pages(int tokens) const {
  if (window == 0 || window >= tokens) return pages_for(tokens);
  return std::min(pages_for(tokens), pages_for(window - 1 + max_rows) + 1);
}

SequenceState CacheManager::share(const SequenceState& state) {
  for (const PageId page : held_pages(state)) pages_.retain(page);
  for (const PageId page : state.encoder) pages_.retain(page);
  if (state.slot != SlotId::none) slots_.retain(state.slot);
  return state;
}

SequenceState CacheManager::share_prefix(History& history, int limit) {
  const auto [usable, paged] = find_prefix(history, limit);
  SequenceState found{.tokens = usable, .snapshots = SnapshotPlan::after_hit(usable, paged)};
  if (usable == 0) return found;
  const int pages = usable / kPageTokens;
  found.first_page = first_page_read(found.tokens);
  found.pages.resize(pages, PageId::none);
  for (int page = found.first_page; page < pages; ++page) {
    found.pages[page] = pages_.find(history.key_of_page(page));
  }
  found.slot = slots_.find(history.key_of_page(pages - 1));
  return share(found);
}

void CacheManager::rewind(SequenceState& state, History& history, int tokens) {
  if (tokens > 0 && tokens >= state.tokens) return;
  if (tokens > 0 && shape_.slots == 0 && first_page_read(tokens) >= state.first_page) {
    return truncate(state, tokens);
  }
  release(state);
  state = share_prefix(history, tokens);
}

void CacheManager::release(SequenceState& state) {
  truncate(state, 0);
  release_source(state);
  if (state.slot != SlotId::none) slots_.release(state.slot);
  state = {};
}

int CacheManager::next_stop(const SequenceState& state, const History& history) const {
  if (!takes_snapshots()) return history.size();
  return state.snapshots.next_stop(state.tokens, history.prompt_size()).value_or(history.size());
}

int CacheManager::pages_wanted(const SequenceState& state, const History& history, int rows) const {
  const int end = state.tokens + rows;
  const int held = static_cast<int>(held_pages(state).size());
  const int own = std::min(pages_for(end) - state.first_page, shape_.peak_pages(end)) - held;
  return own + source_pages_wanted(state, history) + (must_copy_last_page(state) ? 1 : 0);
}

bool CacheManager::has_room(const SequenceState& state, const History& history, int rows,
                            int spare) const {
  const bool has_slot = shape_.slots == 0 || slots_.available() > 0 ||
                        (state.slot != SlotId::none && slots_.holders(state.slot) == 1);
  return has_slot && pages_wanted(state, history, rows) + spare <= pages_.available();
}

void CacheManager::reserve(SequenceState& state, History& history, int rows) {
  if (state.encoder.empty()) take_source(state, history);  // before anything can evict it
  if (must_copy_last_page(state)) {
    const PageId shared = std::exchange(state.pages.back(), take_page());
    copies_.pages.push_back({shared, state.pages.back()});
    pages_.release(shared);
  }
  if (wants_slot(state)) take_slot(state, history);
  while (std::ssize(state.pages) < pages_for(state.tokens + rows)) {
    state.pages.push_back(take_page());
  }
}

void CacheManager::commit(SequenceState& state, History& history, int rows, int drafts) {
  const int first_written = state.tokens / kPageTokens;
  truncate(state, state.tokens + rows + drafts);
  state.replayed = drafts;
  publish_source(state, history);
  publish(state, history, first_written);
  for (; state.first_page < first_page_read(state.tokens); ++state.first_page) {
    pages_.release(std::exchange(state.pages[state.first_page], PageId::none));
  }
}

void CacheManager::clear_copies() {
  copies_.page_transfers.clear();
  copies_.slot_transfers.clear();
  copies_.pages.clear();
  copies_.slots.clear();
}

void CacheManager::audit(std::span<const SequenceState* const> states) const {
  std::vector<PageId> pages;
  std::vector<SlotId> slots;
  for (const SequenceState* state : states) {
    std::ranges::copy(held_pages(*state), std::back_inserter(pages));
    std::ranges::copy(state->encoder, std::back_inserter(pages));
    if (state->slot != SlotId::none) slots.push_back(state->slot);
  }
  pages_.audit(pages);
  slots_.audit(slots);
  host_pages_.audit({});
  host_slots_.audit({});
}

int CacheManager::first_page_read(int position) const {
  return shape_.window == 0 ? 0 : std::max(position + 1 - shape_.window, 0) / kPageTokens;
}

// This bounds lookups too: another request's prompt may spell this one's generated tokens.
int CacheManager::shareable_tokens(const History& history) const {
  if (!shape_.share_prompts) return 0;
  return shape_.share_generated ? history.size() : history.prompt_size();
}

CacheManager::Match CacheManager::find_prefix(History& history, int limit, Where where) const {
  const int most = std::min(limit, shareable_tokens(history)) / kPageTokens;
  Match match;
  int after_gap = 0;
  for (int pages = 1; pages <= most && after_gap <= first_page_read(limit); ++pages) {
    const PrefixKey key = history.key_of_page(pages - 1);
    if (!has_page(key, where)) after_gap = pages;
    if (after_gap > first_page_read(pages * kPageTokens)) continue;
    match.paged = pages * kPageTokens;
    if (shape_.slots == 0 || has_slot(key, where)) match.usable = match.paged;
  }
  return match;
}

bool CacheManager::must_copy_last_page(const SequenceState& state) const {
  return state.tokens % kPageTokens != 0 && !pages_.is_private(state.pages.back());
}

bool CacheManager::wants_slot(const SequenceState& state) const {
  return shape_.slots > 0 && (state.slot == SlotId::none || !slots_.is_private(state.slot));
}

// If the snapshot that it goes on from is itself the one to drop, it needs no copy.
void CacheManager::take_slot(SequenceState& state, History& history) {
  const SlotId from = state.slot;
  if (from != SlotId::none) {
    if (state.tokens == state.snapshots.latest) snapshots_.visit(slots_, history, state.tokens);
    slots_.release(from);
  }
  state.slot = take_any_slot();
  if (state.slot != from) copies_.slots.push_back({from, state.slot});
}

// Freezes what is complete. Nothing is copied until its holder next writes to it.
void CacheManager::publish(SequenceState& state, History& history, int first_page) {
  const int full_pages = std::min(state.tokens, shareable_tokens(history)) / kPageTokens;
  for (int page = first_page; page < full_pages; ++page) {
    const PrefixKey key = history.key_of_page(page);
    pages_.publish(state.pages[page], key);
    // If there was one already, it holds the same bits. Left unused, it would be evicted from the
    // middle of this prefix.
    const PageId cached = pages_.find(key);
    pages_.retain(cached);
    pages_.release(std::exchange(state.pages[page], cached));
  }
  const bool due =
      state.snapshots.is_due(state.tokens, history.prompt_size(), shape_.snapshot_spacing);
  if (!due || !takes_snapshots()) return;
  state.snapshots.latest = state.tokens;
  slots_.publish(state.slot, history.key_of_page(full_pages - 1));
  snapshots_.visit(slots_, history, state.tokens);
}

// Last page first, so that eviction shortens a prefix and does not behead it.
void CacheManager::truncate(SequenceState& state, int tokens) {
  while (std::ssize(state.pages) > std::max(pages_for(tokens), state.first_page)) {
    pages_.release(state.pages.back());
    state.pages.pop_back();
  }
  state.tokens = tokens;
}

}  // namespace keel::engine
