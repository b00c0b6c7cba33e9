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

std::vector<ops::CopyPages::Tables> tables_of(std::byte* base, std::span<const std::size_t> columns,
                                              int pages) {
  std::vector<ops::CopyPages::Tables> tables;
  for (const std::size_t bytes : columns) {
    if (bytes == 0) continue;
    if (tables.empty() || tables.back().page_bytes != bytes)
      tables.push_back({base, bytes, 0, bytes * pages});
    ++tables.back().count;
    base += bytes * pages;
  }
  return tables;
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

  const std::vector columns = by_column ? layout.page_columns : std::vector{layout.page_bytes};
  page_tables_ = tables_of(pages_.get(), columns, shape.pages);
  if (shape.host_pages == 0) return;
  host_pages_ = device.allocate_staging(layout.page_bytes * shape.host_pages);
  host_slots_ = device.allocate_staging(layout.slot_bytes * shape.host_slots);
  host_tables_ = tables_of(host_pages_.get(), columns, shape.host_pages);
}

// A page is in as many pieces as there are layers, so a kernel moves each run of like transfers.
void StateMemory::transfer(std::span<const Transfer<PageId>> transfers,
                           const ops::Planned<ops::CopyPages>& copy_pages) const {
  std::vector<ops::PageCopy> run;
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    const auto [device, host, to_host] = transfers[i];
    run.push_back(to_host ? ops::PageCopy{device, host} : ops::PageCopy{host, device});
    if (i + 1 < transfers.size() && transfers[i + 1].to_host == to_host) continue;
    for (std::size_t table = 0; table < page_tables_.size(); ++table) {
      const auto& from = (to_host ? page_tables_ : host_tables_)[table];
      const auto& to = (to_host ? host_tables_ : page_tables_)[table];
      copy_pages({from, run, to});
    }
    run.clear();
  }
}

void StateMemory::apply(const StateCopies& copies,
                        const ops::Planned<ops::CopyPages>& copy_pages) const {
  transfer(copies.page_transfers, copy_pages);
  if (!copies.pages.empty()) {
    for (const ops::CopyPages::Tables& tables : page_tables_) copy_pages({tables, copies.pages});
  }
  const auto address = [this](SlotId id) {
    return slots_.get() + static_cast<int>(id) * slot_bytes_;
  };
  for (const auto [slot, host, to_host] : copies.slot_transfers) {
    std::byte* copy = host_slots_.get() + static_cast<int>(host) * slot_bytes_;
    to_host ? device_.download(copy, address(slot), slot_bytes_)
            : device_.upload(address(slot), copy, slot_bytes_);
  }
  for (const auto [from, to] : copies.slots) {
    if (from == SlotId::none) {
      device_.fill(address(to), std::byte{0}, slot_bytes_);
    } else {
      device_.copy(address(to), address(from), slot_bytes_);
    }
  }
}

}  // namespace keel::engine
