#include "engine/snapshots.h"

#include <algorithm>
#include <cmath>

namespace keel::engine {
namespace {

// Each turn of a chat may leave the one before it a chunk past its snapshot. That is no branch.
constexpr int kNearestBranch = 2 * ops::kChunkTokens;
// One visit to publish it, one to finish that prompt, and one for the next turn.
constexpr int kVisitsOfAPastTurn = 3;
// A next turn or a shared prefix is this much likelier than an edit at some point in the past.
constexpr double kOddsAgainstAnEdit = 64;

}  // namespace

SnapshotPlan SnapshotPlan::after_hit(int usable, int paged) {
  const int branch = paged / ops::kChunkTokens * ops::kChunkTokens;
  return {usable, branch - usable >= kNearestBranch ? branch : 0};
}

std::optional<int> SnapshotPlan::next_stop(int tokens, int prompt_size) const {
  const int last = last_snapshot(prompt_size);
  if (tokens >= last) return std::nullopt;
  return tokens < branch ? std::min(branch, last) : last;
}

bool SnapshotPlan::is_due(int tokens, int prompt_size, int spacing) const {
  const int last = last_snapshot(prompt_size);
  if (tokens % ops::kChunkTokens != 0 || tokens > last) return false;
  return tokens == last || tokens == branch ||
         (tokens - latest >= spacing && last - tokens >= spacing / 2);
}

void Snapshots::visit(const BlockPool<SlotId>& slots, History& history, int tokens) {
  ++clock_;
  SlotId parent = SlotId::none;
  for (int end = ops::kChunkTokens; end <= tokens; end += ops::kChunkTokens) {
    const PrefixKey key = history.key_of_page(end / ops::kPageTokens - 1);
    const SlotId id = slots.find(key);
    if (id == SlotId::none) continue;
    by_slot_.resize(std::max(by_slot_.size(), static_cast<std::size_t>(id) + 1));
    at(id) = {end, key, parent, clock_, at(id).visits + (end == tokens ? 1 : 0)};
    parent = id;
  }
}

// The tokens that it saves, by how likely it is to be asked for soon. Dropping a snapshot adds its
// tokens to its child's, so a long history thins out evenly.
double Snapshots::worth(const Snapshot& snapshot, int children) {
  const int saved =
      snapshot.tokens - (snapshot.parent == SlotId::none ? 0 : at(snapshot.parent).tokens);
  const bool is_past = children == 1 && snapshot.visits <= kVisitsOfAPastTurn;
  return saved * (is_past ? 1 : kOddsAgainstAnEdit) /
         static_cast<double>(1 + clock_ - snapshot.last_used);
}

std::pair<SlotId, PrefixKey> Snapshots::drop_one(BlockPool<SlotId>& slots,
                                                 const BlockPool<PageId>& pages) {
  std::vector<int> children(by_slot_.size());
  for (const Snapshot& snapshot : by_slot_) {
    if (snapshot.parent != SlotId::none) ++children[static_cast<std::size_t>(snapshot.parent)];
  }
  SlotId victim = SlotId::none;
  double least = INFINITY;
  for (int index = 0; index < std::ssize(by_slot_); ++index) {
    const Snapshot& snapshot = by_slot_[index];
    if (snapshot.tokens == 0 || slots.holders(SlotId{index}) > 0) continue;
    // A prefix loses its last page first.
    const bool usable = pages.find(snapshot.key) != PageId::none;
    const double value = usable ? worth(snapshot, children[index]) : 0;
    if (value >= least) continue;
    least = value;
    victim = SlotId{index};
  }

  for (Snapshot& snapshot : by_slot_) {
    if (snapshot.parent == victim) snapshot.parent = at(victim).parent;
  }
  slots.evict(victim);
  return {victim, std::exchange(at(victim), {}).key};
}

}  // namespace keel::engine
