#include "backends/gpu/sparse/kernels.h"
#include "backends/gpu/tile/ranking.h"
#include "ops/score_route.h"

namespace keel::gpu::portable {
namespace {

using ops::Route;
using ops::ScoreRoute;

// A thread takes one expert, and finds its place by counting those ahead of it.
__global__ void __launch_bounds__(Route::kMaxExperts) route_by_scores(const Call<ScoreRoute> call) {
  __shared__ Ranked entries[Route::kMaxExperts];
  __shared__ float scores[Route::kMaxExperts];
  __shared__ std::int32_t chosen[Route::kMaxTopK];
  let_next_kernel_start();
  const auto& [spec, args] = call;
  const int own = thread_index();
  const bool is_expert = own < spec.experts;
  const float bias = is_expert && !spec.by_token ? args.bias[own] : 0;
  const bool is_padding = args.batch.row_segments[blockIdx.x] == ops::kPaddingRow;
  await_inputs();
  scores[own] = is_expert ? ScoreRoute::score_of(args.logits.row<float>(blockIdx.x)[own]) : 0;
  if (spec.by_token) {
    if (own < spec.top_k) chosen[own] = ScoreRoute::listed_for(spec, args, blockIdx.x)[own];
  } else {
    const Ranked entry = entries[own] = is_expert ? ranked(scores[own] + bias, own) : 0;
    __syncthreads();
    int place = 0;
    KEEL_UNROLL_8
    for (int other = 0; other < block_threads(); ++other) place += entries[other] > entry ? 1 : 0;
    if (place < spec.top_k) chosen[place] = own;
  }
  __syncthreads();
  if (own >= spec.top_k) return;
  args.choices[blockIdx.x * spec.top_k + own] =
      is_padding ? ops::Choice{ops::kNoExpert, 0}
                 : ScoreRoute::choice_at(spec, scores, chosen, own);
}

}  // namespace

void add_score_route(Gpu& gpu, ops::KernelTable& kernels) {
  kernels.add<ScoreRoute>({"portable", [&gpu](const auto& spec, const auto& args, void*) {
                             launch(gpu, route_by_scores,
                                    {.x = args.rows(), .threads = round_up(spec.experts, 64)},
                                    {spec, args});
                           }});
}

}  // namespace keel::gpu::portable
