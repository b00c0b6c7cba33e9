#include "ops/cache_write.h"

#include <fmt/core.h>

#include <vector>

namespace keel::ops {
namespace {

void rotate(std::vector<float>& head, int pairs, const float* angles) {
  for (int i = 0; i < pairs; ++i) {
    const float low = head[i];
    const float high = head[pairs + i];
    head[i] = low * angles[i] - high * angles[pairs + i];
    head[pairs + i] = high * angles[i] + low * angles[pairs + i];
  }
}

}  // namespace

std::string CacheWrite::describe(const Spec& spec) {
  return fmt::format("{}/{}x{} {}{}{}", spec.heads.query_heads, spec.heads.kv_heads,
                     spec.heads.head_size, spec.heads.cache_name(),
                     spec.head_norm.kind == NormKind::none ? "" : " +norm",
                     spec.rope_pairs > 0 ? " +rope" : "");
}

void CacheWrite::twin(const Spec& spec, const Args& args) {
  const auto [query_heads, kv_heads, size, dtype, codes] = spec.heads;
  const Batch& batch = args.batch;
  std::vector<float> values(size);
  for (int row = 0; row < batch.rows; ++row) {
    if (batch.row_segments[row] == kPaddingRow) continue;
    const TwinCacheEntry entry(spec.heads, args.cache, batch,
                               batch.segments[batch.row_segments[row]].own, batch.positions[row]);
    for (int head = 0; head < query_heads + 2 * kv_heads; ++head) {
      for (int i = 0; i < size; ++i) values[i] = get(args.qkv, row, head * size + i);
      if (head < query_heads + kv_heads) {
        normalize(spec.head_norm, {head < query_heads ? args.query_gain : args.key_gain}, values);
        rotate(values, spec.rope_pairs, args.angles.row<float>(row));
      }
      if (head >= query_heads) {
        entry.store(head - query_heads, values);
      } else {
        for (int i = 0; i < size; ++i) set(args.qkv, row, head * size + i, values[i]);
      }
    }
  }
}

}  // namespace keel::ops
