#include "engine/leader.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "base/rounding.h"
#include "engine/rank_messages.h"

namespace keel {
namespace {

using engine::Command;
using engine::StateLayout;

// At most two states, which stand for the largest of the ranks' pages and of their slots.
std::vector<StateSpec> widest_states(std::span<const StateLayout> ranks) {
  StateSpec rows{StateKind::window};
  StateSpec slot{StateKind::slot};
  for (const StateLayout& layout : ranks) {
    rows.bytes = std::max(rows.bytes, ceil_div(layout.page_bytes, std::size_t{ops::kPageTokens}));
    rows.window = std::max(rows.window, layout.window);
    if (layout.window == 0) rows.kind = StateKind::paged;
    slot.bytes = std::max(slot.bytes, layout.slot_bytes);
  }
  std::vector states{rows, slot};
  std::erase_if(states, [](const StateSpec& state) { return state.bytes == 0; });
  return states;
}

}  // namespace

Message receive_report(Links& links, int rank) {
  Message report = Message::receive(links, rank);
  const std::vector failure = report.take_all<char>();
  require(failure.empty(), "rank {}: {}", rank, std::string_view(failure.data(), failure.size()));
  return report;
}

Leader::Leader(const Decoder& own, const ops::Plan& plan, Links& links)
    : own_(own),
      links_(links),
      info_(own.info()),
      cache_budget_(std::numeric_limits<std::size_t>::max()) {
  std::vector layouts{StateLayout(info_.states)};
  for (int rank = 1; rank < links.place().ranks; ++rank) {
    Message report = receive_report(links, rank);
    const auto readiness = report.take<engine::Readiness>();
    require(plan.has_two_lanes() || !readiness.has_two_lanes,
            "rank {} has kernels of its own for prompts and rank 0 has none, so answers would not "
            "be exact",
            rank);
    cache_budget_ = std::min(cache_budget_, readiness.cache_budget);
    layouts.emplace_back(report.take_all<StateSpec>());
  }
  info_.states = widest_states(layouts);
}

Leader::~Leader() {
  if (!failure_.empty()) return;
  try {
    links_.stop_watching();
    Message().put(Command::end).send(links_);
    links_.close();
  } catch (const std::exception& error) {
    log::warning("{}", error.what());
  }
}

void Leader::together(const Message& command, FunctionRef<void()> own_part) const {
  expect_in_step();
  try {
    command.send(links_);
    own_part();
  } catch (const std::exception& error) {
    failure_ = error.what();
    throw;
  }
}

void Leader::expect_in_step() const { require(failure_.empty(), "{}", failure_); }

void Leader::allocate(const engine::CacheShape& shape, const engine::StepLimits& limits) const {
  together(Message().put(Command::allocate).put(shape).put(limits), [] {});
}

void Leader::apply(const engine::StateCopies& copies) const {
  if (copies.page_transfers.empty() && copies.slot_transfers.empty() && copies.pages.empty() &&
      copies.slots.empty())
    return;
  Message command;
  engine::put_copies(command.put(Command::apply), copies);
  together(command, [] {});
}

void Leader::lead_step(const engine::StepInput::Uploaded& input, const Step& step, bool is_graph,
                       FunctionRef<void()> own_part) const {
  const engine::StepOrder order{step.batch, input.counts, step.first_unread, step.unread, is_graph};
  together(Message().put(Command::forward).put(order).put_all(input.staged), own_part);
}

}  // namespace keel
