#include "layers/signal_streams.h"

#include <algorithm>

#include "base/checked.h"
#include "base/rounding.h"
#include "layers/flat_batch.h"

namespace keel::layers {

SignalStreams::SignalStreams(Loader& load, const Spec& spec, CausalStack& attending)
    : device_(&load.device()),
      spec_(spec),
      slot_pages_(
          ceil_div(spec.window + spec.longest_piece * spec.attended_rate, ops::kPageTokens) + 1),
      port_(load,
            {.name = spec.name,
             .rows = spec.max_rows * spec.attended_rate,
             .page_entries = checked_mul(
                 spec.slots, ceil_div(spec.longest_signal * spec.attended_rate, ops::kPageTokens),
                 spec.name)}),
      sent_spans_(load.array<ops::RowSpan>(spec.name + " spans", spec.max_rows)),
      rings_(load.array<float>(spec.name + " rings", spec.slots, spec.slot_values)) {
  attending.reserve_pages(load, checked_mul(spec.slots, slot_pages_, spec.name));
}

SignalStreams::Pass SignalStreams::lay_out(std::span<const Piece> pieces) {
  port_.clear();
  spans_.clear();
  for (const auto& [slot, position, rows] : pieces) {
    const auto first = static_cast<int>(spans_.size());
    spans_.resize(first + rows, {first, first + rows, position, slot});
    // A slot's pages are a ring.
    const int from = position * spec_.attended_rate;
    const int count = rows * spec_.attended_rate;
    std::vector pages(std::max(from + 1 - spec_.window, 0) / ops::kPageTokens, PageId::none);
    while (std::ssize(pages) * ops::kPageTokens < from + count)
      pages.push_back(static_cast<PageId>(slot * slot_pages_ + std::ssize(pages) % slot_pages_));
    port_.add(from, count, pages);
  }
  return {{upload(*device_, sent_spans_, spans_),
           static_cast<int>(spans_.size()),
           1,
           {rings_, spec_.slot_values}},
          port_.send()};
}

}  // namespace keel::layers
