#pragma once

#include <vector>

#include "engine/block_pool.h"

namespace keel::engine {

// Knows what each published slot is worth. They form a tree, in which a snapshot's parent is the
// one before it in its prompt: the one that a request must make do with if it is dropped.
class Snapshots {
 public:
  // Notes a snapshot at `tokens` that was just published, or that a sequence goes on from. Either
  // counts as a use of all those before it, so that a conversation ages as a whole.
  void visit(const BlockPool<SlotId>& slots, History& history, int tokens);

  // Frees the one that is worth least, of those that nobody holds. There must be one.
  void drop_one(BlockPool<SlotId>& slots, const BlockPool<PageId>& pages);

 private:
  struct Snapshot {
    int tokens = 0;  // 0 if the slot is no snapshot
    PrefixKey key;
    SlotId parent = SlotId::none;
    long last_used = 0;
    int visits = 0;
  };

  Snapshot& at(SlotId id) { return by_slot_[static_cast<std::size_t>(id)]; }
  double worth(const Snapshot& snapshot, int children);

  std::vector<Snapshot> by_slot_;
  long clock_ = 0;
};

}  // namespace keel::engine
