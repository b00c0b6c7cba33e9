#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/kernels.h"
#include "backends/cpu/logits.h"

namespace keel::cpu {
namespace {

using ops::Score;
using ops::Shortlist;

// Fills `top` with the highest logits, by insertion. Nearly every run has none to insert.
void find_top(const Routines& routines, std::span<const float> logits,
              std::span<ops::TokenScore> top) {
  constexpr int kRun = 128;
  if (top.empty()) return;
  const auto count = static_cast<int>(logits.size());
  std::size_t filled = 0;
  const auto falls_short = [&](float logit) {
    return filled == top.size() && !(logit > top.back().logprob);
  };
  for (Token first = 0; first < count; first += kRun) {
    const Token end = std::min(first + kRun, count);
    if (falls_short(routines.largest(&logits[first], end - first))) continue;
    for (Token token = first; token < end; ++token) {
      const float logit = logits[token];
      if (falls_short(logit)) continue;
      filled = std::min(filled + 1, top.size());
      std::size_t place = filled - 1;
      for (; place > 0 && logit > top[place - 1].logprob; --place) top[place] = top[place - 1];
      top[place] = {token, logit};
    }
  }
}

void score_row(const Routines& routines, const Score::Spec& spec, const Score::Args& args,
               int row) {
  if (args.targets[row] < 0 || args.top_counts[row] < 0) return;
  const std::span<const float> logits(args.logits.row<float>(row), spec.vocabulary);
  const float largest = routines.largest(logits.data(), spec.vocabulary);
  const double log_total = log_total_of(routines, logits, largest);
  const float target = logits[args.targets[row]];

  ops::RowScores& scores = args.scores[row];
  scores.logprob = static_cast<float>(target - log_total);
  std::int32_t rank = 1;
  for (const float logit : logits) rank += logit > target;
  scores.rank = rank;
  const std::span<ops::TokenScore> top(scores.top, args.top_counts[row]);
  find_top(routines, logits, top);
  for (ops::TokenScore& entry : top) entry.logprob = static_cast<float>(entry.logprob - log_total);
}

// In runs of a fixed length, which the compiler turns into vectors.
void subtract(std::span<const float> values, double amount, float* __restrict output) {
  constexpr std::size_t kRun = 16;
  const auto at = [&](std::size_t i) { output[i] = static_cast<float>(values[i] - amount); };
  std::size_t first = 0;
  for (; first + kRun <= values.size(); first += kRun) {
    for (std::size_t i = 0; i < kRun; ++i) at(first + i);
  }
  for (; first < values.size(); ++first) at(first);
}

void shortlist_row(const Routines& routines, const Shortlist::Args& args, int index,
                   std::span<float> scores) {
  const ops::ShortlistRow& row = args.rows[index];
  if (row.count == 0) return;
  const std::span<const float> logits(args.logits.row<float>(index), scores.size());
  const float largest = routines.largest(logits.data(), static_cast<int>(logits.size()));
  if (!std::isfinite(largest)) return;
  const double log_total = log_total_of(routines, logits, largest);
  const auto logprob_of = [=](float logit) { return static_cast<float>(logit - log_total); };

  subtract(logits, log_total, scores.data());
  for (const auto& change :
       std::span(args.adjustments + row.first_adjustment, row.adjustment_count)) {
    scores[change.token] = ops::adjusted_logprob(scores[change.token], change);
  }
  keep_allowed(routines, row.allowed, scores);
  ops::TokenScore best[ops::kMaxCandidates];
  find_top(routines, scores, std::span(best, row.count));
  for (int i = 0; i < row.count; ++i) {
    const auto [token, score] = best[i];
    args.candidates[row.first + i] = {token, logprob_of(logits[token]), score};
  }
}

void run_shortlist(Machine machine, const Shortlist::Spec& spec, const Shortlist::Args& args,
                   void* scratch) {
  const std::size_t vocabulary = spec.vocabulary;
  machine.pool.for_each(args.logits.rows, [&](int row, int worker) {
    shortlist_row(machine.routines, args, row,
                  {static_cast<float*>(scratch) + worker * vocabulary, vocabulary});
  });
}

}  // namespace

ops::Kernel<Score> score_kernel(Machine machine) {
  return {.run = [machine](const Score::Spec& spec, const Score::Args& args, void*) {
    machine.pool.for_each(args.logits.rows,
                          [&](int row, int) { score_row(machine.routines, spec, args, row); });
  }};
}

ops::Kernel<Shortlist> shortlist_kernel(Machine machine) {
  return {.run = std::bind_front(run_shortlist, machine),
          .scratch_bytes = [machine](const Shortlist::Spec& spec, int) {
            return sizeof(float) * spec.vocabulary * machine.pool.size();
          }};
}

}  // namespace keel::cpu
