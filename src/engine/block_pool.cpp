#include "engine/block_pool.h"

#include <algorithm>

#include "base/error.h"

namespace keel::engine {

template <class Id>
Id BlockPool<Id>::take() {
  require(available() > 0, "the cache has no block left");
  if (is_full()) evict(oldest_);
  if (free_.empty()) {
    free_.push_back(static_cast<Id>(blocks_.size()));
    blocks_.emplace_back();
  }
  const Id id = free_.back();
  free_.pop_back();
  at(id).holders = 1;
  ++in_use_;
  return id;
}

template <class Id>
void BlockPool<Id>::retain(Id id) {
  if (at(id).holders++ > 0) return;
  unlink(id);
  ++in_use_;
}

template <class Id>
void BlockPool<Id>::release(Id id) {
  Block& block = at(id);
  if (--block.holders > 0) return;
  --in_use_;
  if (!block.key) return free_.push_back(id);
  block.older = newest_;
  block.newer = Id::none;
  (newest_ == Id::none ? oldest_ : at(newest_).newer) = id;
  newest_ = id;
}

template <class Id>
void BlockPool<Id>::publish(Id id, PrefixKey key) {
  if (!at(id).key && published_.try_emplace(key, id).second) at(id).key = key;
}

template <class Id>
Id BlockPool<Id>::find(PrefixKey key) const {
  const auto found = published_.find(key);
  return found == published_.end() ? Id::none : found->second;
}

template <class Id>
void BlockPool<Id>::unlink(Id id) {
  const Block& block = at(id);
  (block.older == Id::none ? oldest_ : at(block.older).newer) = block.newer;
  (block.newer == Id::none ? newest_ : at(block.newer).older) = block.older;
}

template <class Id>
void BlockPool<Id>::evict(Id id) {
  unlink(id);
  published_.erase(*at(id).key);
  at(id).key.reset();
  free_.push_back(id);
}

template <class Id>
void BlockPool<Id>::audit(std::span<const Id> held) const {
  std::vector<int> holders(blocks_.size());
  std::vector<int> listings(blocks_.size());
  for (const Id id : held) ++holders.at(static_cast<std::size_t>(id));
  for (const Id id : free_) ++listings[static_cast<std::size_t>(id)];
  for (Id id = oldest_; id != Id::none; id = at(id).newer) ++listings[static_cast<std::size_t>(id)];

  std::size_t keys = 0;
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    const Block& block = blocks_[i];
    require(block.holders == holders[i], "block {} counts {} holders but has {}", i, block.holders,
            holders[i]);
    require(listings[i] == (block.holders == 0 ? 1 : 0), "block {} is listed as free {} times", i,
            listings[i]);
    if (!block.key) continue;
    ++keys;
    require(find(*block.key) == static_cast<Id>(i), "block {} is not found by its key", i);
  }
  require(keys == published_.size(), "a key outlived its block");
  require(std::ranges::count(holders, 0) + in_use_ == std::ssize(blocks_),
          "the count of blocks in use is wrong");
}

template class BlockPool<PageId>;
template class BlockPool<SlotId>;

}  // namespace keel::engine
