#include "ops/attention_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace keel::ops {

std::string AttentionWeights::describe(const Spec& spec) {
  return fmt::format("{}/{}x{} {}", spec.heads.query_heads, spec.heads.kv_heads,
                     spec.heads.head_size, name_of(spec.heads.cache));
}

void AttentionWeights::twin(const Spec& spec, const Args& args) {
  const int size = spec.heads.head_size;
  const PageList source = args.source();
  for (int row = 0; row < args.weights.rows; ++row) {
    std::vector<double> weights(source.tokens);
    for (int key = 0; key < source.tokens; ++key) {
      const TwinCacheEntry entry(spec.heads, args.cache, args.batch, source, key);
      for (int i = 0; i < size; ++i) {
        weights[key] += double{get(args.queries, args.first_row + row, args.head * size + i)} *
                        entry.key(spec.kv_head_of(args.head), i) * spec.scale;
      }
    }
    const double largest = *std::ranges::max_element(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    weights.resize(args.weights.columns);
    for (int key = 0; key < args.weights.columns; ++key) {
      set(args.weights, row, key, static_cast<float>(weights[key] / total));
    }
  }
}

}  // namespace keel::ops
