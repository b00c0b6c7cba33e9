// The part of the core that turns a step's results into tokens and events.

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/beams.h"
#include "engine/core.h"

namespace keel::engine {
namespace {

constexpr const char* kNoDraw = "the model's logits are not finite, or no token is allowed";

Logprobs to_logprobs(const ops::RowScores& scores, int top) {
  return {scores.logprob, scores.rank, {scores.top, scores.top + top}};
}

bool is_sound(const Work& work, const StepResults& results) {
  return std::count(results.tokens, results.tokens + work.draws, ops::kNoToken) == 0 &&
         std::none_of(results.prompt_scores, results.prompt_scores + work.scored,
                      [](const ops::RowScores& scores) { return std::isnan(scores.logprob); });
}

}  // namespace

void Core::deliver_all(std::span<const Work> step, StepResults results) {
  for (const Work& work : step) {
    if (!work.sequence->has_ended()) {
      work.only_decodes() && work.candidates == 0 ? deliver_decode(work, results)
                                                  : deliver(work, results);
    }
    results.tokens += work.draws;
    results.token_scores += work.draws;
    results.prompt_scores += work.scored;
    results.candidates += work.candidates;
  }
}

// Those that were cancelled meanwhile are gone, and those that were preempted are not running.
void Core::deliver_awaited(const StepResults& results) {
  scheduler_.for_each([&](Sequence& sequence) {
    const std::optional<int> draw = std::exchange(sequence.awaited_draw, std::nullopt);
    if (!draw) return;
    if (results.tokens[*draw] == ops::kNoToken) fail_job(*sequence.job, kNoDraw);
    if (sequence.job->failed) return;
    if (sequence.history.generated() == 1)
      sequence.job->sink->on_prompt({.cached_tokens = *sequence.job->cached_tokens,
                                     .queued_seconds = *sequence.job->queued_seconds});
    sequence.history.replace_last(results.tokens[*draw]);
    announce(sequence, results.token_scores[*draw]);
  });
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
    job.sink->on_prompt({*job.cached_tokens, std::move(job.prompt_logprobs),
                         runner_.take_alignment(job), *job.queued_seconds,
                         std::move(job.media_rows)});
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

void Core::extend(Sequence& sequence, int choice, Token token, const ops::RowScores& scores) {
  sequence.choice = choice;
  sequence.append(token);
  announce(sequence, scores);
}

// Leaves the sequence standing for its own choice alone, or for none if its last token ends it.
void Core::announce(Sequence& sequence, const ops::RowScores& scores) {
  const Request& request = sequence.request();
  TokenDone event{sequence.choice, sequence.history.tokens().back()};
  if (request.logprobs) event.logprobs = to_logprobs(scores, *request.logprobs);
  event.finish = request.finish_after(event.token, sequence.history.generated());
  sequence.choices.assign(event.finish ? 0 : 1, sequence.choice);
  some_ended_ |= event.finish.has_value();
  sequence.job->sink->on_token(std::move(event));
}

void Core::fail_job(Job& job, const std::string& message) {
  some_ended_ = true;
  if (!std::exchange(job.failed, true)) job.sink->on_failure(message);
}

}  // namespace keel::engine
