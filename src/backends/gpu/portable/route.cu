#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/ranking.h"

namespace keel::gpu::portable {
namespace {

using ops::Route;

// A thread takes one expert, and finds its place by counting those ahead of it.
__global__ void __launch_bounds__(Route::kMaxExperts) route_row(const Call<Route> call) {
  __shared__ Ranked entries[Route::kMaxExperts];
  __shared__ float weights[Route::kMaxTopK];
  __shared__ float largest;
  let_next_kernel_start();
  const Route::Spec& spec = call.spec;
  const bool padding = call.args.row_segments[blockIdx.x] == ops::kPaddingRow;
  ops::Choice* choices = call.args.choices + blockIdx.x * spec.choices();
  const int expert = thread_index();
  await_inputs();
  if (padding) {
    if (expert < spec.choices()) choices[expert] = {ops::kNoExpert, 0};
    return;
  }

  const float* logits = call.args.logits.row<float>(blockIdx.x);
  const float gate = spec.shared ? logits[spec.experts] : 0;
  const bool real = expert < spec.experts;
  const float logit = real ? logits[expert] : -INFINITY;
  const Ranked own = entries[expert] = real ? ranked(logit, expert) : 0;
  __syncthreads();
  int place = 0;
  KEEL_UNROLL_8
  for (int other = 0; other < block_threads(); ++other) place += entries[other] > own ? 1 : 0;
  if (place == 0) largest = logit;
  __syncthreads();

  const float weight = expf(logit - largest);
  if (place < spec.top_k) weights[place] = weight;
  float total = 0;
  if (spec.renormalize) {
    __syncthreads();
    for (int i = 0; i < spec.top_k; ++i) total += weights[i];
  } else {
    total = reduce_block(weight, Sum());
  }
  if (place < spec.top_k) choices[place] = {expert, weight / total};
  if (spec.shared && expert == 0) choices[spec.top_k] = {spec.experts, 1 / (1 + expf(-gate))};
}

void run(Gpu& gpu, const Route::Spec& spec, const Route::Args& args, void*) {
  launch(gpu, route_row, {.x = args.logits.rows, .threads = round_up(spec.experts, 64)},
         {spec, args});
}

}  // namespace

ops::Kernel<Route> route(Gpu& gpu) { return {"portable", on(gpu, run)}; }

}  // namespace keel::gpu::portable
