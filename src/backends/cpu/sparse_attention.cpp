#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel.h"

// A task widens a few of a row's keys at a time, for some heads that share them.
namespace keel::cpu {
namespace {

using ops::SparseAttention;

constexpr int kMostTaskHeads = 16;

void attend_sparsely(const Routines& routines, const SparseAttention::Spec& spec,
                     const SparseAttention::Args& args, int row, int first_head, int heads) {
  constexpr int kRoom = ops::HeadRecipe::kMostValues;
  const int size = spec.key.size;
  const SparseAttention::Reads reads(spec, args, row, first_head / spec.group());
  alignas(64) float keys[kKeyRun * kRoom];
  alignas(64) float own_values[kKeyRun * kRoom];
  alignas(64) float sums[kMostTaskHeads][kRoom] = {};
  PartialSoftmax softmaxes[kMostTaskHeads];
  for (int head = 0; head < heads; ++head) softmaxes[head] = {sums[head], -INFINITY, 0};
  std::fill_n(keys, kKeyRun * size, 0.0F);
  const float* values = spec.window > 0 ? keys : own_values;

  for (int first = 0; first < reads.count(); first += kKeyRun) {
    const int count = std::min(kKeyRun, reads.count() - first);
    for (int i = 0; i < count; ++i) {
      const auto [key, value] = reads[first + i];
      routines.widen_key(spec.key, key, keys + i * size);
      if (values != keys) routines.widen_key(spec.key, value, own_values + i * size);
    }
    for (int head = 0; head < heads; ++head) {
      auto& [own, largest, total] = softmaxes[head];
      float scores[kKeyRun];
      float weights[kKeyRun];
      routines.score_keys(args.queries.row<float>(row) + (first_head + head) * spec.query_stride(),
                          keys, count, size, scores);
      for (int i = 0; i < count; ++i) scores[i] *= spec.scale;
      if (const float next = routines.largest(scores, count); !(next <= largest)) {
        const float shrink = std::exp(largest - next);
        for (int i = 0; i < size; ++i) own[i] *= shrink;
        total *= shrink;
        largest = next;
      }
      total += static_cast<float>(routines.weigh(scores, count, largest, 1, scores, weights));
      routines.add_keys(weights, values, count, size, own);
    }
  }
  for (int head = 0; head < heads; ++head) {
    const auto& [own, largest, total] = softmaxes[head];
    SparseAttention::finish(spec, args, row, first_head + head, largest, total, own);
  }
}

}  // namespace

ops::Kernel<SparseAttention> sparse_attention_kernel(Machine machine) {
  return {.run = [machine](const SparseAttention::Spec& spec, const SparseAttention::Args& args,
                           void*) {
    const int rows = args.batch.rows - args.first_row;
    const int each = std::clamp(rows * spec.query_heads / machine.pool.size(), 1, kMostTaskHeads);
    const int parts = ceil_div(spec.group(), each);
    for_each_in_runs(machine.pool, rows * spec.kv_heads * parts, 1, [&](int task, int) {
      const int row = args.first_row + task / parts / spec.kv_heads;
      if (args.batch.row_segments[row] == ops::kPaddingRow) return;
      const int skipped = task % parts * each;
      attend_sparsely(machine.routines, spec, args, row,
                      task / parts % spec.kv_heads * spec.group() + skipped,
                      std::min(each, spec.group() - skipped));
    });
  }};
}

}  // namespace keel::cpu
