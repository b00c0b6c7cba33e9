#pragma once

#include <span>
#include <vector>

#include "engine/cache_manager.h"
#include "ops/plan.h"
#include "runtime/device.h"
#include "state/step.h"

namespace keel::engine {

// How a model's states make up a page and a slot. Each is a row of columns, one for each state.
// A page holds a sequence's own rows or an encoder's, never both, so those two overlay each other.
struct StateLayout {
  explicit StateLayout(std::span<const StateSpec> states);

  struct Place {
    bool in_slot;
    std::size_t column;
  };

  std::vector<Place> places;              // by StateId
  std::vector<std::size_t> page_columns;  // these two in bytes
  std::vector<std::size_t> slot_columns;
  std::size_t page_bytes = 0;
  std::size_t slot_bytes = 0;
  int window = 0;  // as in CacheShape
};

// The bytes behind the cache manager's pages and slots.
class StateMemory {
 public:
  StateMemory(Device& device, const StateLayout& layout, const CacheShape& shape);

  std::span<const StateView> views() const { return views_; }
  // Queues them on the device.
  void apply(const StateCopies& copies, const ops::Planned<ops::CopyPages>& copy_pages) const;

 private:
  void transfer(std::span<const Transfer<PageId>> transfers,
                const ops::Planned<ops::CopyPages>& copy_pages) const;

  Device& device_;
  Buffer pages_;
  Buffer slots_;
  Buffer host_pages_;
  Buffer host_slots_;
  std::size_t slot_bytes_;
  std::vector<ops::CopyPages::Tables> page_tables_;
  std::vector<ops::CopyPages::Tables> host_tables_;  // likewise
  std::vector<StateView> views_;
};

}  // namespace keel::engine
