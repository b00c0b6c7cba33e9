#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// A query's result is the merge, in order, of its softmax over each span of keys. Whether one
// thread takes all of its spans or many share them, the arithmetic is the same.
namespace keel::cpu {
namespace {

using ops::Attention;

// About this many queries take their turns at a span while it is in a core's cache.
constexpr int kTaskQueries = 48;
// With fewer tasks than this for each thread, threads share out the spans instead.
constexpr int kTasksPerThread = 8;
// How many spans' results each thread can have waiting to be merged.
constexpr int kSlotsPerThread = 32;

struct RowRun {
  int first;
  int count;
};

// Neighbouring rows that read the same pages, with the query heads that share one key-value head.
struct Task {
  RowRun rows;
  int kv_head;
  ops::PageList list;
  int first_span;
  int end_span;
};

struct TaskSpan {
  int task;
  int span;
};

void merge(const PartialSoftmax& next, int size, PartialSoftmax& merged) {
  if (next.total == 0) return;
  if (merged.total == 0) {
    std::copy_n(next.sums, size, merged.sums);
    merged = {merged.sums, next.largest, next.total};
    return;
  }
  const float largest = std::max(merged.largest, next.largest);
  const float old_share = std::exp(merged.largest - largest);
  const float new_share = std::exp(next.largest - largest);
  for (int i = 0; i < size; ++i) {
    merged.sums[i] = merged.sums[i] * old_share + next.sums[i] * new_share;
  }
  merged = {merged.sums, largest, merged.total * old_share + next.total * new_share};
}

// The scratch memory. A slot holds a result for each of a task's queries.
class Workspace {
 public:
  Workspace(const ops::HeadShape& heads, int rows, int threads, Carver& carver)
      : slot_count(threads * kSlotsPerThread),
        runs(carver.take<RowRun>(rows)),
        waiting(carver.take<TaskSpan>(slot_count)),
        queries_(std::max(kTaskQueries, heads.query_heads / heads.kv_heads)),
        stride_(round_up(heads.head_size, kLineValues)),
        results_(carver.take<PartialSoftmax>(slot_count * queries_)),
        sums_(carver.take<float>(slot_count * queries_ * stride_)) {}

  PartialSoftmax* slot(int index) const { return results_ + index * queries_; }

  PartialSoftmax* cleared_slot(int index, int queries) const {
    for (int i = 0; i < queries; ++i) slot(index)[i] = {sums_ + (index * queries_ + i) * stride_};
    return slot(index);
  }

  const int slot_count;
  RowRun* const runs;
  TaskSpan* const waiting;

 private:
  std::size_t queries_;
  std::size_t stride_;
  PartialSoftmax* results_;
  float* sums_;
};

class Call {
 public:
  Call(Machine machine, const Attention::Spec& spec, const Attention::Args& args, Carver carver)
      : machine_(machine),
        spec_(spec),
        args_(args),
        group_(spec.heads.query_heads / spec.heads.kv_heads),
        work_(spec.heads, args.batch.rows, machine.pool.size(), carver) {}

  void run() {
    cut_rows();
    const int tasks = run_count_ * spec_.heads.kv_heads;
    const int threads = machine_.pool.size();
    if (threads > 1 && tasks < threads * kTasksPerThread) return share_spans(tasks);
    machine_.pool.for_each(tasks, [&](int index, int worker) { run_whole(task(index), worker); });
  }

 private:
  // In cross-attention that holds for all beams of a search, so they read their source once.
  bool read_alike(int segment, int other) const {
    if (segment == other) return true;
    if (spec_.kind != ops::AttentionKind::cross) return false;
    if (segment == ops::kPaddingRow || other == ops::kPaddingRow) return false;
    const ops::Batch& batch = args_.batch;
    const ops::PageList a = batch.segments[segment].encoder;
    const ops::PageList b = batch.segments[other].encoder;
    const PageId* pages = batch.pages + a.first;
    return a.tokens == b.tokens &&
           std::equal(pages, pages + ceil_div(a.tokens, ops::kPageTokens), batch.pages + b.first);
  }

  void cut_rows() {
    const std::int32_t* segments = args_.batch.row_segments;
    const int most = std::max(1, kTaskQueries / group_);
    for (int row = args_.first_row, end = 0; row < args_.batch.rows; row = end) {
      end = row + 1;
      while (end < std::min(args_.batch.rows, row + most) &&
             read_alike(segments[row], segments[end]))
        ++end;
      if (segments[row] != ops::kPaddingRow) work_.runs[run_count_++] = {row, end - row};
    }
  }

  // A head's tasks are neighbours, and its last rows, which see the most keys, come first.
  Task task(int index) const {
    const RowRun rows = work_.runs[run_count_ - 1 - index % run_count_];
    const ops::Batch& batch = args_.batch;
    const ops::PageList list = spec_.pages_of(batch.segments[batch.row_segments[rows.first]]);
    return {rows, index / run_count_, list, keys_of(list, rows.first).first / kSpanKeys,
            ceil_div(keys_of(list, rows.first + rows.count - 1).end, kSpanKeys)};
  }

  ops::KeyRange keys_of(const ops::PageList& list, int row) const {
    return spec_.keys_of(list, args_.batch.positions[row]);
  }

  int queries_in(const Task& task) const { return task.rows.count * group_; }

  float* head_in(const Matrix& matrix, const Task& task, int query) const {
    return matrix.row<float>(task.rows.first + query / group_) +
           (task.kv_head * group_ + query % group_) * spec_.heads.head_size;
  }

  void run_whole(const Task& task, int worker) const {
    const int slot = worker * kSlotsPerThread;
    PartialSoftmax* merged = work_.cleared_slot(slot + 1, queries_in(task));
    for (int span = task.first_span; span < task.end_span; ++span) {
      attend(task, span, slot);
      merge_slot(task, slot, merged);
    }
    finish(task, merged);
  }

  // Works in waves that fill the slots. A task that a wave leaves unfinished carries its merge
  // over in slot 0.
  void share_spans(int tasks) const {
    int carried = 0;
    int count = 0;
    for (int index = 0; index < tasks; ++index) {
      const Task next = task(index);
      for (int span = next.first_span; span < next.end_span; ++span) {
        if (count == work_.slot_count) {
          run_wave(carried, count);
          if (span != next.first_span) carry_over(index);
          count = carried = span != next.first_span ? 1 : 0;
        }
        work_.waiting[count++] = {index, span};
      }
    }
    run_wave(carried, count);
  }

  // Merges each task's slots into the first of them.
  void run_wave(int carried, int count) const {
    const TaskSpan* waiting = work_.waiting;
    machine_.pool.for_each(count - carried, [&](int index, int) {
      const int slot = carried + index;
      attend(task(waiting[slot].task), waiting[slot].span, slot);
    });
    for_each_in_runs(machine_.pool, count, 1, [&](int first, int) {
      if (first > 0 && waiting[first - 1].task == waiting[first].task) return;
      const Task owner = task(waiting[first].task);
      int last = first;
      while (last + 1 < count && waiting[last + 1].task == waiting[first].task) {
        merge_slot(owner, ++last, work_.slot(first));
      }
      if (waiting[last].span == owner.end_span - 1) finish(owner, work_.slot(first));
    });
  }

  void carry_over(int index) const {
    int slot = 0;
    while (work_.waiting[slot].task != index) ++slot;
    if (slot == 0) return;
    const Task owner = task(index);
    merge_slot(owner, slot, work_.cleared_slot(0, queries_in(owner)));
    work_.waiting[0] = work_.waiting[slot];
  }

  void attend(const Task& task, int span, int slot) const {
    const int queries = queries_in(task);
    const int start = span * kSpanKeys;
    PartialSoftmax* results = work_.cleared_slot(slot, queries);
    SpanQueries some{args_.cache, args_.batch.pages + task.list.first + start / ops::kPageTokens,
                     task.kv_head};
    const int step = ceil_div(queries, ceil_div(queries, SpanQueries::kMax));
    for (int first = 0; first < queries; first += step) {
      some.count = std::min(step, queries - first);
      for (int i = 0; i < some.count; ++i) {
        const ops::KeyRange keys = keys_of(task.list, task.rows.first + (first + i) / group_);
        some.queries[i] = head_in(args_.queries, task, first + i);
        some.keys[i] = {std::clamp(keys.first - start, 0, kSpanKeys),
                        std::clamp(keys.end - start, 0, kSpanKeys)};
      }
      machine_.routines.attend_span(spec_, some, results + first);
    }
  }

  void merge_slot(const Task& task, int slot, PartialSoftmax* merged) const {
    for (int query = 0; query < queries_in(task); ++query) {
      merge(work_.slot(slot)[query], spec_.heads.head_size, merged[query]);
    }
  }

  void finish(const Task& task, const PartialSoftmax* merged) const {
    for (int query = 0; query < queries_in(task); ++query) {
      float* output = head_in(args_.output, task, query);
      const float scale = 1 / merged[query].total;
      for (int i = 0; i < spec_.heads.head_size; ++i) output[i] = merged[query].sums[i] * scale;
      if (!spec_.gated) continue;
      const float* gates = head_in(args_.gates, task, query);
      for (int i = 0; i < spec_.heads.head_size; ++i) output[i] /= 1 + std::exp(-gates[i]);
    }
  }

  Machine machine_;
  const Attention::Spec& spec_;
  const Attention::Args& args_;
  int group_;
  Workspace work_;
  int run_count_ = 0;
};

}  // namespace

ops::Kernel<Attention> attention_kernel(Machine machine) {
  return {.run = [machine](const Attention::Spec& spec, const Attention::Args& args,
                           void* scratch) { Call(machine, spec, args, Carver(scratch)).run(); },
          .scratch_bytes =
              [machine](const Attention::Spec& spec, int max_rows) {
                Carver carver;
                const Workspace work(spec.heads, max_rows, machine.pool.size(), carver);
                return carver.used();
              }};
}

}  // namespace keel::cpu
