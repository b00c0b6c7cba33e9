#include "engine/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/rounding.h"

namespace keel::engine {
namespace {

// A source costs far more to encode again than its answer takes in pages, so a new one must leave
// room for those ahead to finish. Beams have most of their pages in common.
int pages_to_finish(const Sequence& sequence) {
  const Request& request = sequence.request();
  if (!request.source || (request.beams && sequence.choice > 0)) return 0;
  return ceil_div(request.max_tokens - sequence.history.generated(), ops::kPageTokens);
}

}  // namespace

void Scheduler::insert_by_rank(Queue& queue, std::unique_ptr<Sequence> sequence) {
  const auto place = std::ranges::upper_bound(queue, sequence->rank(), {}, &Sequence::rank);
  queue.insert(place, std::move(sequence));
}

void Scheduler::move_if(Queue& from, Queue& to, FunctionRef<bool(const Sequence&)> moves) {
  for (auto& sequence : from) {
    if (moves(*sequence)) insert_by_rank(to, std::move(sequence));
  }
  std::erase(from, nullptr);
}

void Scheduler::add(std::unique_ptr<Sequence> sequence) {
  Queue& queue = sequence->waits_for_beams ? parked_ : waiting_;
  insert_by_rank(queue, std::move(sequence));
}

void Scheduler::cancel(RequestId id, std::optional<int> choice) {
  remove_if([&](Sequence& sequence) {
    if (sequence.job->id != id || (choice && sequence.job->search)) return false;
    if (choice) std::erase(sequence.choices, *choice);
    return !choice || sequence.choices.empty();
  });
}

// A search says nothing until it ends, so there is nothing to hold back.
void Scheduler::hold(RequestId id, bool held) {
  const auto is_its = [id](const Sequence& each) {
    return each.job->id == id && !each.job->search;
  };
  if (!held) return move_if(held_, waiting_, is_its);
  move_if(running_, held_, is_its);
  move_if(waiting_, held_, is_its);
}

void Scheduler::remove_if(FunctionRef<bool(Sequence&)> gone) {
  for (Queue* queue : {&running_, &waiting_, &parked_, &held_}) {
    for (auto& sequence : *queue) {
      if (!gone(*sequence)) continue;
      cache_.release(sequence->state);
      sequence.reset();
    }
    std::erase(*queue, nullptr);
  }
}

void Scheduler::for_each(FunctionRef<void(Sequence&)> visit) {
  for (const Queue* queue : {&running_, &waiting_, &parked_, &held_}) {
    for (const auto& sequence : *queue) visit(*sequence);
  }
}

std::span<const Work> Scheduler::schedule(const Pace* pace) {
  pace_ = pace;
  shape_ = {};
  time_limit_.reset();
  is_out_of_time_ = false;
  step_.clear();
  left_ = budget_;
  prompt_is_open_ = false;
  cache_.clear_copies();
  move_if(parked_, waiting_, [](const Sequence& each) { return !each.waits_for_beams; });
  move_if(running_, parked_, [](const Sequence& each) { return each.waits_for_beams; });
  restore_prefixes();
  // A grant may preempt from the back, which would spoil an iterator.
  for (std::size_t next = 0; next != running_.size();) {
    Sequence& sequence = *running_[next++];
    if (sequence.decoding()) grant(sequence, left_.rows);
  }
  if (pace_ != nullptr) let_short_prompts_pass();
  fill_with_chunks();
  return step_;
}

void Scheduler::add_drafts(std::size_t index, int wanted) {
  Work& work = step_[index];
  Sequence& sequence = *work.sequence;
  while (work.drafts < wanted) {
    const int adjustments = sequence.adjustments.size() + work.drafts + 1;
    const Work draft{.sequence = &sequence, .rows = 1, .draws = 1, .adjustments = adjustments};
    if (!affords(draft) || !cache_.has_room(sequence.state, sequence.history, work.rows + 1, 0)) {
      return;
    }
    spend(draft, 1);
    ++work.rows;
    ++work.draws;
    ++work.drafts;
    work.adjustments += adjustments;
    cache_.reserve(sequence.state, sequence.history, work.rows);
  }
}

// Walks both queues as one, by rank. Nobody is admitted past one that found no room.
void Scheduler::fill_with_chunks() {
  bool admitting = true;
  int promised_pages = 0;
  int growth_pages = 0;
  bool has_leader = false;
  for (std::size_t next = 0; left_.rows > 0 && !is_out_of_time_; ++next) {
    bool admitted = false;
    if (admitting && !waiting_.empty() &&
        (next == running_.size() || waiting_.front()->rank() < running_[next]->rank())) {
      admitted = admitting = admit(0, promised_pages, growth_pages);
    }
    if (next == running_.size()) break;
    Sequence& sequence = *running_[next];
    const auto has_passed = [&] {
      return std::ranges::count(step_, &sequence, &Work::sequence) > 0;
    };
    if (admitted || (!sequence.decoding() && !has_passed())) {
      const int rows = grant(sequence, left_.rows);
      if (sequence.in_prompt() && !std::exchange(has_leader, true)) earn_passing_rows(rows);
      admitting &= rows > 0;
      prompt_is_open_ |= sequence.state.tokens + rows < sequence.history.prompt_size();
    }
    promised_pages += pages_promised(sequence);
    growth_pages += pages_to_finish(sequence);
  }
}

// What it needs for the tokens that it has, and a page to grow into.
int Scheduler::pages_promised(const Sequence& sequence) const {
  return cache_.pages_wanted(sequence.state, sequence.history, sequence.pending()) + 1;
}

// For those that may start soon. It comes before any other copy of the step, as transfers do.
void Scheduler::restore_prefixes() {
  constexpr int kMostAtOnce = 16;
  int pages = 0;
  const int seats = budget_.sequences - static_cast<int>(running_.size());
  for (const auto& sequence : waiting_ | std::views::take(std::min(seats, kMostAtOnce))) {
    if (sequence->state.tokens > 0) continue;
    pages += cache_.restore_prefix(sequence->history, sequence->first_to_run(), pages);
  }
}

// Starts one that waits if all its tokens fit, since half a prompt would only be preempted.
bool Scheduler::admit(std::size_t place, int spare_pages, int growth_pages, bool preempts) {
  if (std::ssize(running_) == budget_.sequences) return false;
  Sequence& sequence = *waiting_[place];
  const bool from_start = sequence.state.tokens == 0;
  if (from_start) sequence.state = cache_.share_prefix(sequence.history, sequence.first_to_run());
  if (cache_.must_encode(sequence.state, sequence.history)) spare_pages += growth_pages;
  if (preempts
          ? !make_room(sequence, sequence.pending(), spare_pages)
          : !cache_.has_room(sequence.state, sequence.history, sequence.pending(), spare_pages)) {
    if (from_start) cache_.release(sequence.state);
    return false;
  }
  if (!sequence.job->cached_tokens) sequence.job->cached_tokens = sequence.state.tokens;
  insert_by_rank(running_, std::move(waiting_[place]));
  waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(place));
  return true;
}

// A chunk ends with the prompt, so that replayed tokens keep their lane and their order.
int Scheduler::chunk_end(const Sequence& sequence, int most_rows) const {
  const History& history = sequence.history;
  const int start = sequence.state.tokens;
  if (!sequence.in_prompt()) return std::min(history.size(), start + most_rows);

  int end = std::min(cache_.next_stop(sequence.state, history), start + most_rows);
  // The runner keeps one picture between steps, which belongs to the first prompt in line.
  if (const auto pictures = history.pictures_in(start, end); prompt_is_open_ && !pictures.empty()) {
    end = std::max(pictures.front().first, start);
  }
  if (end >= history.prompt_size()) return history.prompt_size();
  const int aligned = end / ops::kChunkTokens * ops::kChunkTokens;
  const Alignment least = aligned > start ? Alignment::where_possible : Alignment::always;
  return budget_.alignment >= least ? aligned : end;
}

Work Scheduler::next_work(Sequence& sequence, int most_rows) const {
  const History& history = sequence.history;
  const int start = sequence.state.tokens;
  const int end = chunk_end(sequence, most_rows);

  Work work{&sequence, sequence.in_prompt() ? ops::Lane::prompt : ops::Lane::decode, end - start};
  work.first_scored = sequence.first_wanted();
  work.scored = std::max(std::min(end, history.size() - 1) - work.first_scored, 0);
  if (end == history.size() && sequence.request().max_tokens > 0) {
    work.draws = static_cast<int>(sequence.choices.size());
    work.adjustments = sequence.adjustments.size();
    if (const auto& search = sequence.job->search) work.candidates = search->candidates_wanted();
  }
  if (cache_.must_encode(sequence.state, history)) work.encoded = history.encoder_tokens();
  work.aligns = sequence.aligning();
  return work;
}

bool Scheduler::affords(const Work& work) const {
  return work.rows <= left_.rows && work.draws <= left_.draws &&
         work.adjustments <= left_.adjustments;
}

// A step aligns one sequence, and encodes one batch of sources, none of them twice.
bool Scheduler::must_wait(const Work& work) const {
  if (work.aligns && std::ranges::any_of(step_, &Work::aligns)) return true;
  if (work.encoded == 0 || left_.encoded == budget_.encoded) return false;
  const PrefixKey key = work.sequence->history.key_of_source_page(0);
  return work.encoded > left_.encoded || std::ranges::any_of(step_, [&](const Work& other) {
           return other.sequence->history.key_of_source_page(0) == key;
         });
}

// Returns its rows. One that gets none sits the step out, and keeps its state.
int Scheduler::grant(Sequence& sequence, int most_rows) {
  if (sequence.awaits_its_end()) return 0;
  const Work work = work_in_time(sequence, std::min(most_rows, left_.rows));
  if (work.rows == 0 || !affords(work) || must_wait(work)) return 0;
  if (!make_room(sequence, work.rows, 0)) return 0;
  // That may have preempted the last holder of its source.
  if (work.encoded == 0 && cache_.must_encode(sequence.state, sequence.history)) {
    return grant(sequence, most_rows);
  }
  cache_.reserve(sequence.state, sequence.history, work.rows);
  spend(work, 1);
  const auto place_of = [](const Work& each) {
    return std::pair(each.lane, each.sequence->rank());
  };
  step_.insert(std::ranges::upper_bound(step_, place_of(work), {}, place_of), work);
  return work.rows;
}

void Scheduler::spend(const Work& work, int sign) {
  left_.rows -= sign * work.rows;
  left_.draws -= sign * work.draws;
  left_.adjustments -= sign * work.adjustments;
  left_.encoded -= sign * work.encoded;
  shape_.add(work, sign);
}

void Scheduler::audit() const {
  std::vector<const SequenceState*> states;
  for (const Queue* queue : {&running_, &waiting_, &parked_, &held_}) {
    for (const auto& sequence : *queue) states.push_back(&sequence->state);
  }
  cache_.audit(states);
}

}  // namespace keel::engine
