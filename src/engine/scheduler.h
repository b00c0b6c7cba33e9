#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "engine/sequence.h"
#include "engine/step_cost.h"

namespace keel::engine {

// Whether a prompt's chunks end on multiples of ops::kChunkTokens. Snapshots need such ends, and
// some kernels need such starts.
enum class Alignment { none, where_possible, always };

// The most that one step may hold. Any one sequence must fit.
struct StepBudget {
  int sequences = 0;
  int rows = 0;
  int draws = 0;
  int adjustments = 0;
  Alignment alignment = Alignment::none;
  int encoded = 0;  // positions of sources; a longer one is encoded alone
};

// Keeps a step that has streams within so many seconds, and lets short prompts pass a long one.
struct Pace {
  const StepCost& cost;
  double budget;
  bool is_shared;  // the streams may be another engine's
};

// Picks each step's rows from its queues, its budget, its pace and the cache's room alone.
// Sequences rank by priority and then arrival. One may take memory only from those behind it, and
// any one fits an empty cache, so the first always finishes. A beam that waits for the others of
// its search gives up its place in the step to them, and its memory if they need it.
class Scheduler {
 public:
  Scheduler(const StepBudget& budget, CacheManager& cache) : budget_(budget), cache_(cache) {}

  // Queues a new sequence, or a fork that holds a share of its parent's state.
  void add(std::unique_ptr<Sequence> sequence);
  void cancel(RequestId id, std::optional<int> choice);
  // A held request's sequences are set aside, and are the first to lose their memory.
  void hold(RequestId id, bool held);
  // Drops sequences and frees their state.
  void remove_if(FunctionRef<bool(Sequence&)> gone);
  void for_each(FunctionRef<void(Sequence&)> visit);

  // Reserves the next step: the decode lane and then the prompts, each by rank, so that a request's
  // beams lie side by side. It is empty only if idle(), or if some sequence awaits its end. Each of
  // its sequences must be committed or removed before the next call.
  std::span<const Work> schedule(const Pace* pace = nullptr);
  // Then gives the step's decode at `index` up to `wanted` drafts, out of what the step has left.
  void add_drafts(std::size_t index, int wanted);
  const StepShape& shape() const { return shape_; }

  bool has_streams() const;
  bool idle() const { return running_.empty() && waiting_.empty(); }
  int running() const { return static_cast<int>(running_.size() + parked_.size() + held_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  long preemptions() const { return preemptions_; }
  // Throws unless the sequences account for all of the cache that is in use.
  void audit() const;

 private:
  using Queue = std::deque<std::unique_ptr<Sequence>>;  // by rank

  static void insert_by_rank(Queue& queue, std::unique_ptr<Sequence> sequence);
  static void move_if(Queue& from, Queue& to, FunctionRef<bool(const Sequence&)> moves);

  void fill_with_chunks();
  void restore_prefixes();
  int pages_promised(const Sequence& sequence) const;
  bool admit(std::size_t place, int spare_pages, int growth_pages, bool preempts = true);
  int chunk_end(const Sequence& sequence, int most_rows) const;
  Work next_work(Sequence& sequence, int most_rows) const;
  bool affords(const Work& work) const;
  bool must_wait(const Work& work) const;
  int grant(Sequence& sequence, int most_rows);
  void spend(const Work& work, int sign);
  bool make_room(const Sequence& sequence, int rows, int spare_pages);
  bool preempt_for(const Sequence& sequence);
  Sequence* last_idle_holder(const Sequence& sequence) const;

  void limit_time();
  Work work_in_time(Sequence& sequence, int most_rows);
  bool may_pass(Sequence& sequence, const Sequence& leader) const;
  void let_short_prompts_pass();
  void earn_passing_rows(int rows);

  StepBudget budget_;
  CacheManager& cache_;
  Queue running_;
  Queue waiting_;
  Queue parked_;  // beams that wait for others, which are in the queues above
  Queue held_;
  std::vector<Work> step_;
  StepBudget left_;
  bool prompt_is_open_ = false;  // one that this step does not finish has had its turn
  long preemptions_ = 0;

  const Pace* pace_ = nullptr;  // during schedule()
  StepShape shape_;
  std::optional<double> time_limit_;
  bool is_out_of_time_ = false;
  int passing_rows_ = 0;
};

}  // namespace keel::engine
