#pragma once

#include <span>
#include <vector>

#include "engine/block_pool.h"
#include "engine/history.h"
#include "engine/snapshots.h"
#include "ops/copy_pages.h"

namespace keel::engine {

struct CacheShape {
  int pages = 0;
  int slots = 0;     // 0 if the model keeps none; otherwise at least 2
  int window = 0;    // how far back any layer reads; 0 if one reads everything
  int max_rows = 0;  // in a step
  bool share_prompts = false;
  bool share_generated = false;
  int snapshot_spacing = 0;  // as in SnapshotPlan::is_due()
  int host_pages = 0;        // these two keep what is evicted
  int host_slots = 0;

  // The most pages of its own that a sequence of this length holds at once.
  int peak_pages(int tokens) const;
};

// What a sequence holds, of every kind of state, after its first `tokens` tokens.
struct SequenceState {
  int tokens = 0;
  std::vector<PageId> pages;  // one id covers all paged and windowed layers
  int first_page = 0;         // those before it are behind the window, and PageId::none
  SlotId slot = SlotId::none;
  std::vector<PageId> encoder;
  int replayed = 0;  // as in ops::Segment
  SnapshotPlan snapshots;
};

template <class Id>
struct Transfer {
  Id device;
  Id host;
  bool to_host = false;
};

// What the device must do before a step, in order. A copy from SlotId::none fills with zeros.
struct StateCopies {
  struct SlotCopy {
    SlotId from;
    SlotId to;
  };

  std::vector<Transfer<PageId>> page_transfers;
  std::vector<Transfer<SlotId>> slot_transfers;
  std::vector<ops::PageCopy> pages;
  std::vector<SlotCopy> slots;
};

// Decides who holds which page and slot; StateMemory holds the bytes. All sharing is copy on
// write, so a shared state that is set aside is a snapshot, whatever its kind.
class CacheManager {
 public:
  explicit CacheManager(const CacheShape& shape)
      : shape_(shape),
        pages_(shape.pages),
        slots_(shape.slots),
        host_pages_(shape.host_pages),
        host_slots_(shape.host_slots) {}

  // A second holder of all that `state` holds.
  SequenceState share(const SequenceState& state);
  // A share of the longest cached prefix of at most `limit` tokens, which may be empty.
  SequenceState share_prefix(History& history, int limit);
  // Its length.
  int cached_tokens(History& history, int limit) const {
    return find_prefix(history, limit).usable;
  }
  // Brings a longer one back from the host, if `spare` pages would be left, and returns the idle
  // pages that it now has. It must come before any reserve() of the step.
  int restore_prefix(History& history, int limit, int spare);
  // Goes back to `tokens`. Where a slot or a window has moved on, goes back further, to a
  // snapshot in the prefix cache or to the start.
  void rewind(SequenceState& state, History& history, int tokens);
  void release(SequenceState& state);

  // Where the next chunk must end at the latest, for a snapshot to be taken there.
  int next_stop(const SequenceState& state, const History& history) const;

  // True if its source is in neither its own hands nor the cache. reserve() then gives it pages,
  // which the step must fill, and which nobody else can find before commit().
  bool must_encode(const SequenceState& state, const History& history) const;

  // The pages that it takes to run `rows` more rows, in as many steps as they need.
  int pages_wanted(const SequenceState& state, const History& history, int rows) const;
  bool has_room(const SequenceState& state, const History& history, int rows, int spare) const;
  // Makes the next rows of one step writable. Needs has_room().
  void reserve(SequenceState& state, History& history, int rows);
  // Records that `rows` of those have run, and then `drafts` that were accepted and are in the
  // history by now. Offers them to the prefix cache, and takes back the rest.
  void commit(SequenceState& state, History& history, int rows, int drafts = 0);

  const StateCopies& copies() const { return copies_; }
  void clear_copies();

  int pages_in_use() const { return pages_.in_use(); }
  // Throws unless these states account for every page and slot in use.
  void audit(std::span<const SequenceState* const> states) const;

 private:
  // In tokens.
  struct Match {
    int usable = 0;  // with all that the next token reads
    int paged = 0;   // with all of that but a slot
  };

  enum class Where { device, anywhere };

  int first_page_read(int position) const;
  int shareable_tokens(const History& history) const;
  bool takes_snapshots() const { return shape_.slots > 0 && shape_.share_prompts; }
  Match find_prefix(History& history, int limit, Where where = Where::device) const;
  bool must_copy_last_page(const SequenceState& state) const;
  bool wants_slot(const SequenceState& state) const;
  void take_slot(SequenceState& state, History& history);
  void publish(SequenceState& state, History& history, int first_page);
  void truncate(SequenceState& state, int tokens);

  PageId take_page();
  SlotId take_any_slot();
  bool has_page(PrefixKey key, Where where) const;
  bool has_slot(PrefixKey key, Where where) const;
  void restore_snapshot(History& history, int tokens, PrefixKey key);

  int source_pages_wanted(const SequenceState& state, const History& history) const;
  void take_source(SequenceState& state, const History& history);
  void publish_source(const SequenceState& state, const History& history);
  void release_source(const SequenceState& state);

  CacheShape shape_;
  BlockPool<PageId> pages_;
  BlockPool<SlotId> slots_;
  BlockPool<PageId> host_pages_;
  BlockPool<SlotId> host_slots_;
  Snapshots snapshots_;
  StateCopies copies_;
};

}  // namespace keel::engine
