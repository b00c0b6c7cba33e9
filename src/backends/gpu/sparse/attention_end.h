#pragma once

#include "backends/gpu/tile/values.h"
#include "ops/sparse_attention.h"

namespace keel::gpu {

// SparseAttention::finish(), for an even column and the next.
__device__ __forceinline__ void finish_pair(const ops::SparseAttention::Spec& spec,
                                            const ops::SparseAttention::Args& args, int row,
                                            int head, int column, float largest, float total,
                                            float first, float second) {
  if (spec.has_sinks) total += expf(args.sinks[head] - largest);
  const float factor = 1 / total;
  float values[] = {first * factor, second * factor};
  if (const int pair = (column - spec.key.size) / 2 + spec.unturned_pairs; pair >= 0) {
    const float* angle = args.angles.row<float>(row) + pair;
    const float low = values[0];
    values[0] = fmaf(low, angle[0], values[1] * angle[spec.unturned_pairs]);
    values[1] = fmaf(values[1], angle[0], -low * angle[spec.unturned_pairs]);
  }
  KEEL_UNROLL
  for (int i = 0; i < 2; ++i) {
    if (spec.gated)
      values[i] *=
          sigmoid(load_value(args.queries, row, (2 * head + 1) * spec.key.size + column + i));
    store_value(args.output, row, head * spec.key.size + column + i, values[i]);
  }
}

}  // namespace keel::gpu
