#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "engine/cache_manager.h"
#include "engine/state_memory.h"
#include "runtime/host_device.h"

namespace keel::engine {
namespace {

History repeat(Token token, int count) { return {std::vector<Token>(count, token), ""}; }

CacheManager make_cache(int pages, int slots = 0, int window = 0) {
  return CacheManager({pages, slots, window, /*max_rows=*/1000, true, true});
}

void advance(CacheManager& cache, SequenceState& state, History& history, int end) {
  while (state.tokens < end) {
    const int rows = std::min(end, cache.next_stop(state, history)) - state.tokens;
    cache.reserve(state, history, rows);
    cache.commit(state, history, rows);
  }
}

void run_and_leave(CacheManager& cache, History history) {
  SequenceState state;
  advance(cache, state, history, history.size());
  cache.release(state);
}

int hit(CacheManager& cache, History history) {
  SequenceState state = cache.share_prefix(history, history.size());
  const int tokens = state.tokens;
  cache.release(state);
  return tokens;
}

TEST(History, AKeyCoversTheSaltAndEveryTokenBeforeIt) {
  std::vector<Token> tokens(32, 1);
  const PrefixKey key = History(tokens, "").key_of_page(1);
  EXPECT_EQ(key, repeat(1, 40).key_of_page(1));
  EXPECT_NE(key, repeat(1, 40).key_of_page(0));
  EXPECT_NE(key, History(tokens, "salt").key_of_page(1));
  tokens[0] = 2;
  EXPECT_NE(key, History(tokens, "").key_of_page(1));
}

TEST(Cache, EvictsTheEndOfTheLeastRecentlyUsedPrefix) {
  CacheManager cache = make_cache(6);
  run_and_leave(cache, repeat(1, 48));
  run_and_leave(cache, repeat(2, 48));
  EXPECT_EQ(hit(cache, repeat(1, 48)), 48);
  run_and_leave(cache, repeat(3, 32));
  EXPECT_EQ(hit(cache, repeat(1, 48)), 48);
  EXPECT_EQ(hit(cache, repeat(2, 48)), 16);
  cache.audit({});
}

TEST(Cache, PagesThatAreComputedAgainAreNotLostFromTheMiddleOfAPrefix) {
  CacheManager cache = make_cache(6);
  run_and_leave(cache, repeat(1, 32));
  run_and_leave(cache, repeat(1, 64));
  run_and_leave(cache, repeat(2, 48));
  EXPECT_EQ(hit(cache, repeat(1, 64)), 48);
}

TEST(Cache, AForkCopiesOnlyThePartialPageAndTheSlotWhenItWrites) {
  CacheManager cache = make_cache(10, 2);
  History history = repeat(1, 41);
  SequenceState parent;
  advance(cache, parent, history, 40);
  EXPECT_EQ(cache.copies().slots.at(0).from, SlotId::none);
  cache.clear_copies();

  SequenceState fork = cache.share(parent);
  EXPECT_EQ(cache.pages_in_use(), 3);
  advance(cache, fork, history, 41);
  advance(cache, parent, history, 41);
  EXPECT_EQ(cache.pages_in_use(), 4);
  ASSERT_EQ(cache.copies().pages.size(), 1);
  EXPECT_EQ(cache.copies().pages[0].from, parent.pages[2]);
  EXPECT_EQ(cache.copies().pages[0].to, fork.pages[2]);
  ASSERT_EQ(cache.copies().slots.size(), 1);
  EXPECT_EQ(cache.copies().slots[0].from, parent.slot);
  EXPECT_EQ(cache.copies().slots[0].to, fork.slot);
}

TEST(Cache, EncoderPagesAreSharedAndNeverCopied) {
  CacheManager cache = make_cache(10);
  History history({1, 2}, "", Source{40, std::make_shared<std::vector<std::byte>>(1)});
  SequenceState parent;
  advance(cache, parent, history, 1);
  SequenceState fork = cache.share(parent);
  advance(cache, fork, history, 2);
  EXPECT_EQ(fork.encoder, parent.encoder);
  cache.release(parent);
  EXPECT_EQ(cache.pages_in_use(), 3 + 1);
}

TEST(Cache, RewindingIntoACachedPageLeavesThatPageAlone) {
  CacheManager cache = make_cache(10);
  History history = repeat(1, 50);
  SequenceState state;
  advance(cache, state, history, 50);
  cache.rewind(state, history, 20);
  EXPECT_EQ(state.tokens, 20);
  EXPECT_EQ(cache.pages_in_use(), 2);
  const PageId cached = state.pages[1];
  advance(cache, state, history, 21);
  EXPECT_NE(state.pages[1], cached);
  EXPECT_EQ(hit(cache, history), 48);
}

TEST(Cache, ASlotIsReusedOrRewoundOnlyAtASnapshot) {
  CacheManager cache = make_cache(20, 2);
  History history = repeat(1, 160);
  SequenceState state;
  advance(cache, state, history, 160);
  EXPECT_EQ(hit(cache, repeat(1, 160)), 128);
  EXPECT_EQ(hit(cache, repeat(1, 127)), 0);
  cache.rewind(state, history, 149);
  EXPECT_EQ(state.tokens, 128);
  cache.rewind(state, history, 127);
  EXPECT_EQ(state.tokens, 0);
  cache.audit({});
}

TEST(Cache, AWindowHoldsAndNeedsOnlyThePagesThatAreRead) {
  CacheManager cache = make_cache(7, 0, 20);
  History history = repeat(1, 100);
  SequenceState state;
  advance(cache, state, history, 100);
  EXPECT_EQ(cache.pages_in_use(), 2);
  EXPECT_EQ(state.pages[4], PageId::none);

  run_and_leave(cache, repeat(2, 48));  // evicts the first three
  EXPECT_EQ(hit(cache, repeat(1, 100)), 96);
  EXPECT_EQ(hit(cache, repeat(1, 79)), 0);
  cache.rewind(state, history, 99);
  EXPECT_EQ(state.tokens, 99);
  cache.rewind(state, history, 90);
  EXPECT_EQ(state.tokens, 80);
}

TEST(Cache, TheAuditFindsLeaksAndUncountedHolders) {
  CacheManager cache = make_cache(4);
  History history = repeat(1, 20);
  SequenceState state;
  advance(cache, state, history, 20);
  const SequenceState* const twice[] = {&state, &state};
  EXPECT_NO_THROW(cache.audit(std::span(twice).first(1)));
  EXPECT_THROW(cache.audit({}), Error);
  EXPECT_THROW(cache.audit(twice), Error);
}

TEST(StateMemory, OnTheHostOnlyPagesInUseBecomeResident) {
  HostDevice device("host");
  const StateLayout layout(std::vector<StateSpec>(30, {StateKind::paged, 768}));
  const CacheShape shape{.pages = 1000, .max_rows = 1000};
  const StateMemory memory(device, layout, shape);
  CacheManager cache(shape);
  for (int request = 0; request < 50; ++request) {
    History history = repeat(request, 160);
    SequenceState state;
    advance(cache, state, history, 160);
    for (const PageId page : state.pages) {
      for (const StateView& view : memory.views()) {
        view.base[static_cast<int>(page) * view.stride] = std::byte{1};
      }
    }
    cache.release(state);
  }

  const std::size_t system_page = ::sysconf(_SC_PAGESIZE);
  const std::size_t bytes = shape.pages * layout.page_bytes;
  std::vector<unsigned char> resident(bytes / system_page + 1);
  ASSERT_EQ(::mincore(memory.views()[0].base, bytes, resident.data()), 0);
  const auto last = std::find(resident.rbegin(), resident.rend(), 1);
  ASSERT_NE(last, resident.rend());
  // The system may round up to a huge page.
  EXPECT_LE((resident.rend() - last) * system_page, 10 * layout.page_bytes + 2 * kMiB);
}

}  // namespace
}  // namespace keel::engine
