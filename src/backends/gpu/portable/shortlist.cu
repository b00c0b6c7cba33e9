#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/ranking.h"

namespace keel::gpu::portable {
namespace {

using ops::Shortlist;

struct ShortlistCall {
  Shortlist::Spec spec;
  Shortlist::Args args;
  float* scores;  // a row for each row of logits
};

__global__ void __launch_bounds__(1024) shortlist_row(const ShortlistCall call) {
  begin_kernel();
  const int vocabulary = call.spec.vocabulary;
  const ops::ShortlistRow row = call.args.rows[blockIdx.x];
  if (row.count == 0) return;
  const float* logits = call.args.logits.row<float>(blockIdx.x);
  const float largest = score_of(best_of(logits, vocabulary));
  if (!(fabsf(largest) < INFINITY)) return;

  // In the order of Score's sum, for the same bits.
  float total = 0;
  for_tokens(logits, vocabulary, [&](Token, float logit) { total += expf(logit - largest); });
  const float log_total = logf(reduce_block(total, Sum()));
  const auto logprob_of = [&](float logit) { return logit - largest - log_total; };

  float* scores = call.scores + std::size_t{blockIdx.x} * vocabulary;
  for_tokens(logits, vocabulary,
             [&](Token token, float logit) { scores[token] = logprob_of(logit); });
  __syncthreads();
  for (int i = thread_index(); i < row.adjustment_count; i += block_threads()) {
    const ops::Adjustment adjustment = call.args.adjustments[row.first_adjustment + i];
    scores[adjustment.token] = ops::adjusted_logprob(scores[adjustment.token], adjustment);
  }
  keep_only(row.allowed, scores, vocabulary);

  Ranked next = ~Ranked{0};
  for (int i = 0; i < row.count; ++i) {
    next = best_below(scores, vocabulary, next);
    if (thread_index() == 0) {
      const Token token = token_of(next);
      call.args.candidates[row.first + i] = {token, logprob_of(logits[token]), score_of(next)};
    }
  }
}

void run(Gpu& gpu, const Shortlist::Spec& spec, const Shortlist::Args& args, void* scratch) {
  launch(gpu, shortlist_row,
         {.x = args.logits.rows, .threads = threads_for_logits(spec.vocabulary)},
         {spec, args, static_cast<float*>(scratch)});
}

std::size_t scratch_bytes(const Shortlist::Spec& spec, int) {
  return sizeof(float) * spec.vocabulary * spec.max_rows;
}

}  // namespace

ops::Kernel<Shortlist> shortlist(Gpu& gpu) {
  return {.name = "portable", .run = on(gpu, run), .scratch_bytes = scratch_bytes};
}

}  // namespace keel::gpu::portable
