#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "engine/block_pool.h"
#include "ops/batch.h"

namespace keel::engine {

// Where a prompt's last snapshot of its slot is taken, or 0. A chat template strips the thinking
// from past turns, so the next turn's prompt departs from this one a few tokens before its end.
constexpr int last_snapshot(int prompt_size) {
  constexpr int kUnsettledTokens = 24;
  return (prompt_size - kUnsettledTokens) / ops::kChunkTokens * ops::kChunkTokens;
}

// Where one sequence takes its snapshots, on its way through its prompt.
struct SnapshotPlan {
  int latest = 0;  // the position of the last one that it took or started from
  int branch = 0;  // where it leaves a cached prompt that has no snapshot near; or 0

  // For a prefix hit of `usable` tokens, where the pages alone would have given `paged`.
  static SnapshotPlan after_hit(int usable, int paged);

  // The next one after `tokens` that a step must stop for.
  std::optional<int> next_stop(int tokens, int prompt_size) const;
  // Besides those, one is due where a step ends anyway, `spacing` tokens or more after the latest.
  bool is_due(int tokens, int prompt_size, int spacing) const;
};

// Knows what each published slot is worth. They form a tree, in which a snapshot's parent is the
// one before it in its prompt: the one that a request must make do with if it is dropped.
class Snapshots {
 public:
  // Notes a snapshot at `tokens` that was just published, or that a sequence goes on from. Either
  // counts as a use of all those before it, so that a conversation ages as a whole.
  void visit(const BlockPool<SlotId>& slots, History& history, int tokens);

  // Frees the one that is worth least, of those that nobody holds. There must be one.
  std::pair<SlotId, PrefixKey> drop_one(BlockPool<SlotId>& slots, const BlockPool<PageId>& pages);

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
