#include "ops/attention_weights.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

namespace keel::cpu {
namespace {

using ops::AttentionWeights;
using ops::kPageTokens;

// The page's keys are widened once, into `keys`, for all the rows.
template <class T>
void score_page(const AttentionWeights::Spec& spec, const AttentionWeights::Args& args, int page,
                Line<float>* keys) {
  const int size = spec.heads.head_size;
  const ops::PageList source = args.source();
  const int count = std::min(kPageTokens, source.tokens - page * kPageTokens);
  const HeadPage<T> stored(args.cache, args.batch.pages[source.first + page],
                           spec.kv_head_of(args.head), size);
  for (int i = 0; i < size; ++i) {
    keys[i] = {};
    for (int key = 0; key < count; ++key) keys[i][key] = to_float(stored.keys()[i][key]);
  }
  for (int row = 0; row < args.weights.rows; ++row) {
    const float* query = args.queries.row<float>(args.first_row + row) + args.head * size;
    Line<float> sums{};
    for (int i = 0; i < size; ++i) {
      for (int key = 0; key < kPageTokens; ++key) sums[key] += query[i] * keys[i][key];
    }
    float* scores = args.weights.row<float>(row) + page * kPageTokens;
    for (int key = 0; key < count; ++key) scores[key] = sums[key] * spec.scale;
  }
}

void run_attention_weights(Machine machine, const AttentionWeights::Spec& spec,
                           const AttentionWeights::Args& args, void* scratch) {
  const int keys = args.source().tokens;
  for_each_in_runs(machine.pool, ceil_div(keys, kPageTokens), 4, [&](int page, int worker) {
    Line<float>* widened = static_cast<Line<float>*>(scratch) + worker * spec.heads.head_size;
    visit(spec.heads.cache, [&]<class T>(T) { score_page<T>(spec, args, page, widened); });
  });
  for_each_in_runs(machine.pool, args.weights.rows, rows_worth_a_thread(keys), [&](int row, int) {
    auto* weights = args.weights.row<float>(row);
    const float largest = machine.routines.largest(weights, keys);
    const auto share =
        static_cast<float>(1 / machine.routines.weigh(weights, keys, largest, 1, weights, weights));
    for (int key = 0; key < keys; ++key) weights[key] *= share;
    std::fill(weights + keys, weights + args.weights.columns, 0.0F);
  });
}

}  // namespace

ops::Kernel<AttentionWeights> attention_weights_kernel(Machine machine) {
  return {.run = std::bind_front(run_attention_weights, machine),
          .scratch_bytes = [machine](const AttentionWeights::Spec& spec, int) {
            return sizeof(Line<float>) * spec.heads.head_size * machine.pool.size();
          }};
}

}  // namespace keel::cpu
