#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/ranking.h"

namespace keel::gpu::portable {
namespace {

using ops::Score;

__global__ void __launch_bounds__(1024) score_row(const Call<Score> call) {
  begin_kernel();
  const int vocabulary = call.spec.vocabulary;
  const Token target = call.args.targets[blockIdx.x];
  const int top_count = call.args.top_counts[blockIdx.x];
  if (target < 0 || top_count < 0) return;

  const float* logits = call.args.logits.row<float>(blockIdx.x);
  const float target_logit = logits[target];
  Ranked next = best_of(logits, vocabulary);
  const float largest = score_of(next);
  float total = 0;
  int better = 0;
  for_tokens(logits, vocabulary, [&](Token, float logit) {
    total += expf(logit - largest);
    better += logit > target_logit ? 1 : 0;
  });
  const float log_total = logf(reduce_block(total, Sum()));
  better = reduce_block(better, Sum());

  ops::RowScores& scores = call.args.scores[blockIdx.x];
  if (thread_index() == 0) {
    scores.logprob = target_logit - largest - log_total;
    scores.rank = better + 1;
  }
  for (int i = 0; i < top_count; ++i) {
    if (i > 0) next = best_below(logits, vocabulary, next);
    if (thread_index() == 0) scores.top[i] = {token_of(next), score_of(next) - largest - log_total};
  }
}

void run(Gpu& gpu, const Score::Spec& spec, const Score::Args& args, void*) {
  launch(gpu, score_row, {.x = args.logits.rows, .threads = threads_for_logits(spec.vocabulary)},
         {spec, args});
}

}  // namespace

ops::Kernel<Score> score(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
