#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/kernels.h"

namespace keel::cpu {
namespace {

using ops::Score;
using ops::Shortlist;

// Fills `top` with the highest logits, by insertion: nearly every token fails the first test.
void find_top(std::span<const float> logits, std::span<ops::TokenScore> top) {
  if (top.empty()) return;
  std::size_t filled = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const float logit = logits[token];
    if (filled == top.size() && !(logit > top.back().logprob)) continue;
    filled = std::min(filled + 1, top.size());
    std::size_t place = filled - 1;
    for (; place > 0 && logit > top[place - 1].logprob; --place) top[place] = top[place - 1];
    top[place] = {token, logit};
  }
}

// What a logit less its logprob comes to.
double log_total_of(const Routines& routines, std::span<const float> logits, float largest) {
  constexpr std::size_t kPiece = 1024;
  float scores[kPiece];
  float weights[kPiece];
  double total = 0;
  for (std::size_t first = 0; first < logits.size(); first += kPiece) {
    const auto count = static_cast<int>(std::min(kPiece, logits.size() - first));
    total += routines.weigh(&logits[first], count, largest, 1, scores, weights);
  }
  return largest + std::log(total);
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
  find_top(logits, top);
  for (ops::TokenScore& entry : top) entry.logprob = static_cast<float>(entry.logprob - log_total);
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

  std::ranges::transform(logits, scores.begin(), logprob_of);
  for (const auto& change :
       std::span(args.adjustments + row.first_adjustment, row.adjustment_count)) {
    scores[change.token] = ops::adjusted_logprob(scores[change.token], change);
  }
  ops::TokenScore best[ops::kMaxCandidates];
  find_top(scores, std::span(best, row.count));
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
