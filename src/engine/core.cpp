#include "engine/core.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "engine/leader.h"

namespace keel::engine {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool is_usual_decode(const Work& work) { return work.only_decodes() && work.encoded == 0; }

// Whether it gives at most a token, and its next row can be written without knowing that.
bool is_foreseeable(const Work& work) {
  const Sequence& sequence = *work.sequence;
  const Request& request = sequence.request();
  if (request.beams || request.rule || sequence.adjustments.follow_tokens()) return false;
  return is_usual_decode(work) ||
         (sequence.choices.size() == 1 && request.max_tokens > 0 && !request.prompt_logprobs &&
          !request.source && request.media.empty());
}

// Otherwise the host costs the step little, and a request that arrives during it should not find
// the next one queued already.
bool is_mostly_decodes(std::span<const Work> step) {
  constexpr int kMostPromptRows = 1024;
  int prompt_rows = 0;
  for (const Work& work : step) prompt_rows += work.only_decodes() ? 0 : work.rows;
  return step.front().only_decodes() && prompt_rows < kMostPromptRows;
}

}  // namespace

Core::Core(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options,
           std::function<double()> clock)
    : device_(plan.backend().device()),
      clock_(std::move(clock)),
      options_(options),
      limits_(size_steps(decoder, plan, options)),
      copy_pages_(plan.select<ops::CopyPages>({})),
      runner_(decoder, plan, limits_, options),
      layout_(decoder.info().states),
      size_(size_cache(decoder.info(), layout_, plan, options)),
      memory_(device_,
              options.leader != nullptr ? StateLayout(options.leader->own_info().states) : layout_,
              size_.shape),
      cache_(size_.shape),
      scheduler_(limits_.budget, cache_),
      speculator_(options.speculation, limits_.logit_rows) {
  if (options.leader != nullptr) options.leader->allocate(size_.shape, limits_);
  log::info("a step takes at most {} rows of {} sequences", limits_.budget.rows,
            limits_.budget.sequences);
  if (size_.shape.host_pages > 0) {
    log::info("host memory keeps {} evicted tokens and {} snapshots",
              long{size_.shape.host_pages} * ops::kPageTokens, size_.shape.host_slots);
  }
}

std::string Core::describe_memory(std::vector<MemoryPart> parts) const {
  const CacheShape& shape = size_.shape;
  parts.insert(parts.end(),
               {{"scratch", runner_.bytes()},
                {fmt::format("KV pages ({} tokens)", long{shape.pages} * ops::kPageTokens),
                 shape.pages * layout_.page_bytes},
                {fmt::format("state slots ({})", shape.slots), shape.slots * layout_.slot_bytes}});
  return engine::describe_memory(
      std::move(parts), device_,
      options_.cache_bytes ? std::nullopt : std::optional(options_.gpu_memory_utilization));
}

Load Core::load() const {
  return {scheduler_.running(), scheduler_.waiting(), cache_.pages_in_use(), size_.shape.pages,
          scheduler_.preemptions()};
}

void Core::fail_all(const std::string& message) {
  running_.reset();
  scheduler_.remove_if([&](Sequence& sequence) {
    fail_job(*sequence.job, message);
    return true;
  });
}

void Core::step(double stall_budget, bool is_shared) {
  const Pace pace{cost_, stall_budget, is_shared};
  const std::span<const Work> step = scheduler_.schedule(stall_budget > 0 ? &pace : nullptr);
  if (step.empty()) apply_copies();
  require(!step.empty() || running_, "the scheduler found nothing that it could run");
  std::optional<Started> started = step.empty() ? std::nullopt : start(step);
  if (const std::optional<Started> before = std::exchange(running_, std::nullopt)) {
    finish_awaited(*before, started);
  }
  if (started && started->queued.undrawn && !draw_masked(step, *started)) started.reset();
  if (started && !is_shared && can_leave_running(step)) {
    leave_running(step, *started);
  } else if (started) {
    finish(step, *started);
  }
  if (std::exchange(some_ended_, false)) {
    scheduler_.remove_if([](Sequence& sequence) { return sequence.has_ended(); });
  }
}

void Core::apply_copies() {
  if (options_.leader != nullptr) options_.leader->apply(cache_.copies());
  memory_.apply(cache_.copies(), copy_pages_);
}

std::optional<Core::Started> Core::start(std::span<const Work> step) {
  try {
    const std::size_t graphs = runner_.graphs_recorded();
    const double begun = clock_();
    for (const Work& work : step) {
      Job& job = *work.sequence->job;
      if (!job.queued_seconds) job.queued_seconds = seconds_since(job.submitted);
    }
    speculator_.add_drafts(scheduler_, step);
    apply_copies();
    runner_.encode(step, memory_.views());
    if (speculator_.guesses()) runner_.guess(step, memory_.views());
    Started started{.drafting_seconds = clock_() - begun, .since = clock_()};
    started.queued = runner_.queue(step, memory_.views());
    if (runner_.graphs_recorded() != graphs) return started;
    started.shape = scheduler_.shape();
    if (std::ranges::all_of(step, is_usual_decode))
      started.timed_rows = static_cast<int>(step.size());
    return started;
  } catch (const std::exception& error) {
    fail_step(step, error);
    return std::nullopt;
  }
}

bool Core::draw_masked(std::span<const Work> step, Started& started) {
  try {
    started.queued = runner_.queue_masked_draws(
        step, started.queued, [this](Job& job, const std::string& why) { fail_job(job, why); });
    return true;
  } catch (const std::exception& error) {
    fail_step(step, error);
    return false;
  }
}

void Core::finish(std::span<const Work> step, const Started& started) {
  StepResults results;
  try {
    results = runner_.await(started.queued);
  } catch (const std::exception& error) {
    return fail_step(step, error);
  }
  speculator_.count_step();
  const double seconds = clock_() - started.since;
  if (started.timed_rows > 0) speculator_.count_time(step, started.drafting_seconds, seconds);
  if (started.shape) cost_.learn(*started.shape, started.drafting_seconds + seconds);
  deliver_all(step, results);
}

// The host runs a step as it is queued, so there it would only hold the tokens back.
bool Core::can_leave_running(std::span<const Work> step) const {
  return !device_.is_host() && speculator_.is_off() && is_mostly_decodes(step) &&
         std::ranges::all_of(step, is_foreseeable);
}

void Core::leave_running(std::span<const Work> step, const Started& started) {
  int draws = 0;
  for (const Work& work : step) {
    Sequence& sequence = *work.sequence;
    draws += work.draws;
    if (sequence.has_ended()) continue;
    if (work.draws > 0) {
      sequence.choice = sequence.choices.front();
      sequence.append(0);
      sequence.awaited_draw = draws - 1;
    }
    cache_.commit(sequence.state, sequence.history, work.rows);
  }
  running_ = started;
}

// Its rows are in the cache already, so an error from the device cannot be left to them alone.
void Core::finish_awaited(const Started& started, std::optional<Started>& next) {
  const StepResults results = runner_.await(started.queued);
  speculator_.count_step();
  // A next step that is slow to queue holds this one's wait back.
  const double seconds = clock_() - started.since;
  if (started.timed_rows > 0 && (!next || next->timed_rows > 0)) {
    speculator_.count_time(started.timed_rows, seconds);
  }
  // Queueing counts for little beside a prompt's chunk, but an encoder may wait for the device.
  const bool encodes = next && next->shape && next->shape->encodes();
  const bool is_on_time =
      !next || next->timed_rows > 0 || (started.timed_rows == 0 && next->shape && !encodes);
  if (started.shape && is_on_time) cost_.learn(*started.shape, seconds);
  if (next && !encodes) next->since = clock_();
  deliver_awaited(results);
}

void Core::fail_step(std::span<const Work> step, const std::exception& error) {
  device_.synchronize();
  if (options_.leader != nullptr) options_.leader->expect_in_step();
  log::error("a step failed: {}", error.what());
  for (const Work& work : step) fail_job(*work.sequence->job, error.what());
}

}  // namespace keel::engine
