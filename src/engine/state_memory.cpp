#include "engine/state_memory.h"

#include <algorithm>
#include <numeric>

#include "base/rounding.h"

namespace keel::engine {
namespace {

constexpr std::size_t kColumnAlignment = 256;

std::size_t sum(std::span<const std::size_t> bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), std::size_t{0});
}

}  // namespace

StateLayout::StateLayout(std::span<const StateSpec> states) {
  std::size_t own_columns = 0;
  std::size_t encoder_columns = 0;
  int widest_window = 1;
  bool reads_everything = false;
  for (const StateSpec& state : states) {
    if (state.kind == StateKind::slot) {
      places.push_back({true, slot_columns.size()});
      slot_columns.push_back(round_up(state.bytes, kColumnAlignment));
      continue;
    }
    const std::size_t column = (state.kind == StateKind::encoder ? encoder_columns : own_columns)++;
    places.push_back({false, column});
    page_columns.resize(std::max(own_columns, encoder_columns));
    page_columns[column] =
        std::max(page_columns[column], round_up(state.bytes * ops::kPageTokens, kColumnAlignment));
    reads_everything |= state.kind == StateKind::paged;
    widest_window = std::max(widest_window, state.window);
  }
  page_bytes = sum(page_columns);
  slot_bytes = sum(slot_columns);
  window = reads_everything ? 0 : widest_window;
}

// The host keeps each page in one piece, so that only pages in use become resident. A GPU keeps
// each layer in one piece, so that an attention kernel needs few address translations.
StateMemory::StateMemory(Device& device, const StateLayout& layout, const CacheShape& shape)
    : device_(device), slot_bytes_(layout.slot_bytes) {
  if (layout.page_bytes > 0) pages_ = device.allocate(layout.page_bytes * shape.pages);
  if (layout.slot_bytes > 0) slots_ = device.allocate(layout.slot_bytes * shape.slots);
  const bool by_column = !device.is_host();
  for (const auto& [in_slot, column] : layout.places) {
    const std::span columns(in_slot ? layout.slot_columns : layout.page_columns);
    const std::size_t before = sum(columns.first(column));
    if (in_slot) {
      views_.push_back({slots_.get() + before, layout.slot_bytes});
    } else if (by_column) {
      views_.push_back({pages_.get() + before * shape.pages, columns[column]});
    } else {
      views_.push_back({pages_.get() + before, layout.page_bytes});
    }
  }

  std::byte* base = pages_.get();
  for (const std::size_t bytes : by_column ? layout.page_columns : std::vector{layout.page_bytes}) {
    if (bytes == 0) continue;
    if (page_tables_.empty() || page_tables_.back().page_bytes != bytes) {
      page_tables_.push_back({base, bytes, 0, bytes * shape.pages});
    }
    ++page_tables_.back().count;
    base += bytes * shape.pages;
  }
}

void StateMemory::apply(const StateCopies& copies,
                        const ops::Planned<ops::CopyPages>& copy_pages) const {
  if (!copies.pages.empty()) {
    for (const ops::CopyPages::Tables& tables : page_tables_) copy_pages({tables, copies.pages});
  }
  const auto address = [this](SlotId id) {
    return slots_.get() + static_cast<int>(id) * slot_bytes_;
  };
  for (const auto [from, to] : copies.slots) {
    if (from == SlotId::none) {
      device_.fill(address(to), std::byte{0}, slot_bytes_);
    } else {
      device_.copy(address(to), address(from), slot_bytes_);
    }
  }
}

}  // namespace keel::engine
