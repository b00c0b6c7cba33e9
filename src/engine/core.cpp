#include "engine/core.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "engine/beams.h"

namespace keel::engine {
namespace {

constexpr const char* kNoDraw = "the model's logits are not finite, or no token is allowed";

// Returns the seconds since `start`, and moves it to now.
double lap(std::chrono::steady_clock::time_point& start) {
  const auto before = std::exchange(start, std::chrono::steady_clock::now());
  return std::chrono::duration<double>(start - before).count();
}

Logprobs to_logprobs(const ops::RowScores& scores, int top) {
  return {scores.logprob, scores.rank, {scores.top, scores.top + top}};
}

bool is_usual_decode(const Work& work) { return work.only_decodes() && work.encoded == 0; }

bool is_sound(const Work& work, const StepResults& results) {
  return std::count(results.tokens, results.tokens + work.draws, ops::kNoToken) == 0 &&
         std::none_of(results.prompt_scores, results.prompt_scores + work.scored,
                      [](const ops::RowScores& scores) { return std::isnan(scores.logprob); });
}

}  // namespace

Core::Core(const Decoder& decoder, ops::Plan& plan, const EngineOptions& options)
    : device_(plan.backend().device()),
      options_(options),
      limits_(size_steps(decoder, plan, options)),
      copy_pages_(plan.select<ops::CopyPages>({})),
      runner_(decoder, plan, limits_, options.graphs),
      layout_(decoder.info().states),
      size_(size_cache(decoder.info(), layout_, plan, options)),
      memory_(device_, layout_, size_.shape),
      cache_(size_.shape),
      scheduler_(limits_.budget, cache_),
      speculator_(options.speculation, limits_.logit_rows) {
  log::info("a step takes at most {} rows of {} sequences", limits_.budget.rows,
            limits_.budget.sequences);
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

void Core::fail_all(const std::string& message) {
  scheduler_.remove_if([&](Sequence& sequence) {
    fail_job(*sequence.job, message);
    return true;
  });
}

void Core::step() {
  const std::span<const Work> step = scheduler_.schedule();
  require(!step.empty(), "the scheduler found nothing that it could run");
  if (std::optional<StepResults> results = run(step)) {
    for (const Work& work : step) {
      work.only_decodes() && work.candidates == 0 ? deliver_decode(work, *results)
                                                  : deliver(work, *results);
      results->tokens += work.draws;
      results->token_scores += work.draws;
      results->prompt_scores += work.scored;
      results->candidates += work.candidates;
    }
  }
  if (std::exchange(some_ended_, false)) {
    scheduler_.remove_if(
        [](Sequence& sequence) { return sequence.choices.empty() || sequence.job->failed; });
  }
}

std::optional<StepResults> Core::run(std::span<const Work> step) {
  try {
    const std::size_t graphs = runner_.graphs_recorded();
    auto clock = std::chrono::steady_clock::now();
    speculator_.add_drafts(scheduler_, step);
    memory_.apply(cache_.copies(), copy_pages_);
    runner_.encode(step, memory_.views());
    if (speculator_.guesses()) runner_.guess(step, memory_.views());
    const double drafting_seconds = lap(clock);
    const StepResults results = runner_.run(step, memory_.views());
    speculator_.count_step();
    if (runner_.graphs_recorded() == graphs && std::ranges::all_of(step, is_usual_decode)) {
      speculator_.count_time(step, drafting_seconds, lap(clock));
    }
    return results;
  } catch (const std::exception& error) {
    device_.synchronize();
    log::error("a step failed: {}", error.what());
    for (const Work& work : step) fail_job(*work.sequence->job, error.what());
    return std::nullopt;
  }
}

void Core::deliver(const Work& work, const StepResults& results) {
  Sequence& sequence = *work.sequence;
  Job& job = *sequence.job;
  if (!is_sound(work, results)) fail_job(job, kNoDraw);
  if (job.failed) return;

  cache_.commit(sequence.state, sequence.history, work.rows);
  for (const ops::RowScores& scores : std::span(results.prompt_scores, work.scored)) {
    job.prompt_logprobs.push_back(to_logprobs(scores, *job.request.prompt_logprobs));
  }
  if (sequence.pending() > 0) return;
  if (sequence.history.generated() == 0) {
    job.sink->on_prompt(
        {*job.cached_tokens, std::move(job.prompt_logprobs), runner_.take_alignment(job)});
  }
  if (work.draws == 0) {
    sequence.choices.clear();
    some_ended_ = true;
    return;
  }
  if (job.search) return extend_beam(work, results);

  // Each choice but the first goes on in a copy. The first comes last, as it changes the original.
  for (int draw = work.draws - 1; draw > 0; --draw) {
    const int choice = sequence.choices[draw];
    auto fork = std::make_unique<Sequence>(sequence);
    extend(*fork, choice, results.tokens[draw], results.token_scores[draw]);
    if (fork->choices.empty()) continue;
    fork->state = cache_.share(sequence.state);
    scheduler_.add(std::move(fork));
  }
  extend(sequence, sequence.choices[0], results.tokens[0], results.token_scores[0]);
}

// Each row's draw counts if the drafts before it were the draws too. The other rows mean nothing.
void Core::deliver_decode(const Work& work, const StepResults& results) {
  Sequence& sequence = *work.sequence;
  int accepted = 0;
  for (;; ++accepted) {
    const Token token = results.tokens[accepted];
    if (token == ops::kNoToken) fail_job(*sequence.job, kNoDraw);
    if (sequence.job->failed) return;
    extend(sequence, sequence.choice, token, results.token_scores[accepted]);
    if (accepted == work.drafts || token != sequence.drafts[accepted]) break;
    if (sequence.choices.empty()) break;
  }
  cache_.commit(sequence.state, sequence.history, 1, accepted);
  speculator_.count_drafts(sequence, work.drafts, accepted);
}

void Core::extend_beam(const Work& work, const StepResults& results) {
  Sequence& beam = *work.sequence;
  const std::span candidates(results.candidates, work.candidates);
  const std::span top(results.token_scores->top, beam.request().logprobs.value_or(0));
  if (!advance_beam(beam, candidates, top, scheduler_, cache_)) fail_job(*beam.job, kNoDraw);
  some_ended_ |= beam.choices.empty();
}

// Leaves the sequence standing for this choice alone, or for none if the token ends it.
void Core::extend(Sequence& sequence, int choice, Token token, const ops::RowScores& scores) {
  const Request& request = sequence.request();
  sequence.choice = choice;
  sequence.append(token);

  TokenDone event{choice, token};
  if (request.logprobs) event.logprobs = to_logprobs(scores, *request.logprobs);
  event.finish = request.finish_after(token, sequence.history.generated());
  sequence.choices.assign(event.finish ? 0 : 1, choice);
  some_ended_ |= event.finish.has_value();
  sequence.job->sink->on_token(std::move(event));
}

void Core::fail_job(Job& job, const std::string& message) {
  some_ended_ = true;
  if (!std::exchange(job.failed, true)) job.sink->on_failure(message);
}

}  // namespace keel::engine
