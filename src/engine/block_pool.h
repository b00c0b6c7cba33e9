#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/history.h"

namespace keel::engine {

// Counts the holders of equal blocks of memory: pages or slots. A block that was published stays
// findable after its last holder has left, until it is the least recently used and room is needed.
template <class Id>
class BlockPool {
 public:
  explicit BlockPool(int capacity) : capacity_(capacity) {}

  int in_use() const { return in_use_; }
  int available() const { return capacity_ - in_use_; }
  // True if take() must evict.
  bool is_full() const { return free_.empty() && std::ssize(blocks_) == capacity_; }

  // Needs available() > 0. Freed blocks go out before new ones, whose memory is still untouched.
  Id take();
  void retain(Id id);
  void release(Id id);

  int holders(Id id) const { return at(id).holders; }
  // True if a write would be seen by nobody but the block's one holder.
  bool is_private(Id id) const { return at(id).holders == 1 && !at(id).key; }

  // Freezes a held block under `key`, unless another has that key already.
  void publish(Id id, PrefixKey key);
  // Id::none if there is none.
  Id find(PrefixKey key) const;

  // The one that take() would evict.
  Id oldest() const { return oldest_; }
  PrefixKey key_of(Id id) const { return at(id).key.value(); }

  // Frees a published block that nobody holds.
  void evict(Id id);

  // Throws unless `held` names each block once for each holder, and no other block is lost.
  void audit(std::span<const Id> held) const;

 private:
  struct Block {
    int holders = 0;
    std::optional<PrefixKey> key;
    Id older = Id::none;  // these two link the published blocks that nobody holds
    Id newer = Id::none;
  };

  struct KeyHash {
    std::size_t operator()(const PrefixKey& key) const noexcept { return key.low; }
  };

  Block& at(Id id) { return blocks_[static_cast<std::size_t>(id)]; }
  const Block& at(Id id) const { return blocks_[static_cast<std::size_t>(id)]; }
  void unlink(Id id);

  int capacity_;
  int in_use_ = 0;
  std::vector<Block> blocks_;  // those that were ever taken
  std::vector<Id> free_;
  std::unordered_map<PrefixKey, Id, KeyHash> published_;
  Id oldest_ = Id::none;
  Id newest_ = Id::none;
};

}  // namespace keel::engine
