#include "backends/gpu/page_layout.h"
#include "backends/gpu/portable/kernels.h"
#include "backends/gpu/tile/reduce.h"
#include "backends/gpu/tile/values.h"

namespace keel::gpu::portable {
namespace {

using ops::AttentionWeights;

constexpr int kThreads = 256;
constexpr int kMaxHeadSize = 512;

// A thread block takes one row. A thread keeps its keys' scores in the output until they are
// weights.
template <class T>
__global__ void __launch_bounds__(kThreads) weigh_keys(const Call<AttentionWeights> call) {
  __shared__ float query[kMaxHeadSize];
  begin_kernel();
  const AttentionWeights::Spec& spec = call.spec;
  const AttentionWeights::Args& args = call.args;
  const int size = spec.heads.head_size;
  for (int i = thread_index(); i < size; i += kThreads) {
    query[i] = load_value(args.queries, args.first_row + blockIdx.x, args.head * size + i);
  }
  __syncthreads();

  const ops::PageList source = args.source();
  const HeadPages pages(spec.heads, args.cache, args.batch, source, spec.kv_head_of(args.head));
  auto* weights = args.weights.row<float>(blockIdx.x);
  float largest = -INFINITY;
  for (int key = thread_index(); key < source.tokens; key += kThreads) {
    const T* stored = reinterpret_cast<const T*>(pages.key(key));
    float sum = 0;
    KEEL_UNROLL_8
    for (int i = 0; i < size; ++i) sum = fmaf(query[i], widen(stored[i]), sum);
    weights[key] = sum * spec.scale;
    largest = fmaxf(largest, weights[key]);
  }
  largest = reduce_block(largest, Max());

  float total = 0;
  for (int key = thread_index(); key < source.tokens; key += kThreads) {
    total += weights[key] = expf(weights[key] - largest);
  }
  total = reduce_block(total, Sum());
  for (int key = thread_index(); key < args.weights.columns; key += kThreads) {
    weights[key] = key < source.tokens ? weights[key] / total : 0;
  }
}

void run(Gpu& gpu, const AttentionWeights::Spec& spec, const AttentionWeights::Args& args, void*) {
  const Grid grid{.x = args.weights.rows, .threads = kThreads};
  visit(spec.heads.cache,
        [&](auto stored) { launch(gpu, weigh_keys<decltype(stored)>, grid, {spec, args}); });
}

std::string_view objection(const AttentionWeights::Spec& spec, ops::Lane) {
  return spec.heads.head_size > kMaxHeadSize ? "heads are wider than 512" : "";
}

}  // namespace

ops::Kernel<AttentionWeights> attention_weights(Gpu& gpu) {
  return {"portable", on(gpu, run), objection};
}

}  // namespace keel::gpu::portable
