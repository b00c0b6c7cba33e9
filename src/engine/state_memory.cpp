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
    : pages_(device, layout.page_columns, shape.pages, !device.is_host()),
      slots_(device, layout.slot_columns, shape.slots, false) {
  for (const auto& [in_slot, column] : layout.places) {
    views_.push_back((in_slot ? slots_ : pages_).column(column));
  }
}

void StateMemory::apply(const StateCopies& copies) const {
  for (const auto [from, to] : copies.pages) {
    pages_.copy(static_cast<int>(from), static_cast<int>(to));
  }
  for (const auto [from, to] : copies.slots) {
    slots_.copy(static_cast<int>(from), static_cast<int>(to));
  }
}

StateMemory::Table::Table(Device& device, std::span<const std::size_t> columns, int blocks,
                          bool by_column)
    : device_(device) {
  if (columns.empty()) return;
  const std::size_t block_bytes = sum(columns);
  buffer_ = device.allocate(block_bytes * blocks);
  std::byte* base = buffer_.get();
  for (const std::size_t bytes : columns) {
    columns_.push_back({base, by_column ? bytes : block_bytes});
    base += by_column ? bytes * blocks : bytes;
  }
  runs_ = by_column ? columns_ : std::vector{columns_.front()};
}

void StateMemory::Table::copy(int from, int to) const {
  for (const auto& [base, bytes] : runs_) {
    if (from < 0) {
      device_.fill(base + to * bytes, std::byte{0}, bytes);
    } else {
      device_.copy(base + to * bytes, base + from * bytes, bytes);
    }
  }
}

}  // namespace keel::engine
