// The part of the scheduler that keeps long prompts from holding up streams and short requests.

#include <algorithm>

#include "engine/scheduler.h"

namespace keel::engine {
namespace {

// A step always has room for so many rows of its first chunk, whatever they cost.
constexpr int kFewestRows = 8;
// A request is short beside one that has this many times as much of its prompt left.
constexpr int kLongerBy = 4;
constexpr std::size_t kMostLookedAt = 32;

}  // namespace

bool Scheduler::has_streams() const { return std::ranges::any_of(running_, &Sequence::is_stream); }

// A step's fixed cost is paid again with each chunk. To keep it to a third, a slow device may go a
// fifth over the budget. One whose decodes alone are too slow must still get on with its prompts.
void Scheduler::limit_time() {
  if (time_limit_) return;
  StepShape bare = shape_;
  bare.amounts[StepShape::prompt_pass] = 1;
  const double fixed = pace_->cost.likely_seconds(bare);
  time_limit_ = std::max(std::clamp(3 * fixed, 0.9 * pace_->budget, 1.2 * pace_->budget),
                         fixed + std::min(fixed, pace_->budget) / 2);
}

Work Scheduler::work_in_time(Sequence& sequence, int most_rows) {
  const Work whole = next_work(sequence, most_rows);
  if (pace_ == nullptr || sequence.decoding() || whole.rows == 0) return whole;
  if (pace_->is_shared || has_streams()) limit_time();
  const auto fits = [this](const Work& work) {
    StepShape shape = shape_;
    shape.add(work);
    return !time_limit_ || pace_->cost.most_seconds(shape) <= *time_limit_;
  };
  if (fits(whole)) return whole;

  is_out_of_time_ = true;
  int low = 0;
  for (int high = whole.rows; high - low > 1;) {
    const int middle = (low + high) / 2;
    (fits(next_work(sequence, middle)) ? low : high) = middle;
  }
  const int fewest = budget_.alignment == Alignment::always ? ops::kChunkTokens : kFewestRows;
  if (low < fewest) low = std::ranges::all_of(step_, &Work::only_decodes) ? fewest : 0;
  return next_work(sequence, std::min(low, most_rows));
}

// The runner keeps one picture between steps, which belongs to the first prompt in line.
bool Scheduler::may_pass(Sequence& sequence, const Sequence& leader) const {
  const Request& request = sequence.request();
  if (request.priority != leader.request().priority || !sequence.in_prompt() || request.source ||
      !request.media.empty()) {
    return false;
  }
  const int done = sequence.state.tokens > 0
                       ? sequence.state.tokens
                       : cache_.cached_tokens(sequence.history, sequence.first_to_run());
  return kLongerBy * (sequence.history.prompt_size() - done) <= leader.pending();
}

// They get only as many rows as the first prompt in line has had, and only memory that is free.
void Scheduler::let_short_prompts_pass() {
  const auto first = std::ranges::find_if(running_, &Sequence::in_prompt);
  if (first == running_.end()) passing_rows_ = 0;
  if (passing_rows_ == 0 || (!waiting_.empty() && waiting_.front()->rank() < (*first)->rank()))
    return;
  const Sequence& leader = **first;
  const auto has_time = [this] { return passing_rows_ > 0 && left_.rows > 0 && !is_out_of_time_; };
  const auto pass = [this](Sequence& sequence) {
    limit_time();  // its first token waits for the whole step
    passing_rows_ -= grant(sequence, passing_rows_);
  };
  for (std::size_t next = first - running_.begin() + 1; next < running_.size() && has_time();
       ++next) {
    if (may_pass(*running_[next], leader)) pass(*running_[next]);
  }
  for (std::size_t next = 0; next < std::min(waiting_.size(), kMostLookedAt) && has_time();) {
    Sequence& sequence = *waiting_[next];
    if (!may_pass(sequence, leader)) {
      ++next;
      continue;
    }
    int promised = 0;
    for (const auto& other : running_) promised += pages_promised(*other);
    if (!admit(next, promised, 0, /*preempts=*/false)) return;
    pass(sequence);
  }
}

// Two steps' worth is saved up, so that a short request is seldom cut into pieces.
void Scheduler::earn_passing_rows(int rows) {
  passing_rows_ = std::max(passing_rows_, std::min(passing_rows_ + rows, 2 * rows));
}

}  // namespace keel::engine
